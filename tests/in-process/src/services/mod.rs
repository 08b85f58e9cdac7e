//! The ports, over an [`Account`].

mod alarms;
mod bucket;
mod identity;
mod keys;
mod lambda;
mod machines;
mod outputs;
mod table;

use std::sync::{Arc, Weak};

use anyhow::Result;
use plangate_aws::Refusal;
use plangate_functions::{Network, ports::Ports};
use serde_json::json;

use crate::{
    account::Account,
    faults::{Call, Refused},
    template::{Access, Role},
};

/// A service's name in a signature, and its name for people.
type Service = (&'static str, &'static str);

/// Whoever calls the account's services.
#[derive(Clone)]
pub struct Client {
    /// A control function is never freed, and must not keep its account alive.
    account: Weak<Account>,
    /// `None` may do anything.
    role: Option<&'static Role>,
}

fn refusal((_, name): Service, status: u16, error: &str) -> anyhow::Error {
    Refusal::new(status, Some(error), json!({})).into_error(name)
}

impl Client {
    pub fn new(account: &Arc<Account>, role: Option<&'static Role>) -> Self {
        Self {
            account: Arc::downgrade(account),
            role,
        }
    }

    pub fn ports(&self) -> Ports {
        let client = Arc::new(self.clone());
        let [clock, random, metrics] = [(); 3].map(|()| self.clone());
        Ports {
            clock: Arc::new(move || clock.account().now()),
            random: Arc::new(move || random.account().random()),
            metrics: Arc::new(move |line| metrics.account().state().metrics.push(line)),
            table: client.clone(),
            bucket: client.clone(),
            issuer_bucket: None,
            kms: client.clone(),
            functions: client.clone(),
            machines: client.clone(),
            builds: client.clone(),
            roles: client.clone(),
            secrets: client.clone(),
            parameters: client.clone(),
            alarms: client.clone(),
            bus: client,
            git_hosts: self
                .account()
                .git_hosts
                .get()
                .cloned()
                .unwrap_or(Arc::new(Network)),
        }
    }

    pub(crate) fn account(&self) -> Arc<Account> {
        self.account.upgrade().expect("the account is gone")
    }

    /// The way to a service, on which a test may put a fault.
    async fn reach(
        &self,
        service: Service,
        operation: &'static str,
        subject: &str,
    ) -> Result<Arc<Account>> {
        let call = Call {
            service: service.0,
            operation,
            subject,
            role: self.role.map(|role| role.name),
        };
        let account = self.account();
        match account.faults.before(&call).await {
            Ok(()) => Ok(account),
            Err(Refused { status, name }) => Err(refusal(service, status, &name)),
        }
    }

    fn may(&self, access: &Access) -> bool {
        self.role.is_none_or(|role| role.allows(access))
    }

    /// The stack's roles should never be denied anything, so a denial is kept for the test to find.
    fn authorize(&self, service: Service, access: Access) -> Result<()> {
        let Some(role) = self.role.filter(|_| !self.may(&access)) else {
            return Ok(());
        };
        let denial = format!("{} may not: {access:?}", role.name);
        self.account().state().findings.push(denial);
        Err(refusal(service, 403, "AccessDenied"))
    }
}
