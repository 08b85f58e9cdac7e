//! Puts the template's functions and machines in an account, and starts its tick.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::Router;
use futures::FutureExt;
use plangate_aws::{Delivery, Invocation};
use plangate_base::{Span, Time};
use plangate_functions::{
    Control, error_type,
    ports::Functions,
    settings::{Settings, Variables},
};
use serde_json::{Value, json};

use crate::{
    account::{ACCOUNT, Account, BUCKET, Function, KEY, REGION, arn},
    faults::Faults,
    runners::Runners,
    services::Client,
    template::{self, FunctionSpec, Role},
};

/// The name of each, its role, and its definition.
const MACHINES: [(&str, &str, &str); 2] = [
    (
        "run",
        "RunMachineRole",
        include_str!("../../../statemachines/run.asl.json"),
    ),
    (
        "decide",
        "DecideMachineRole",
        include_str!("../../../statemachines/decide.asl.json"),
    ),
];

pub struct Setup<'a> {
    /// The template's, where they are not to have their defaults. The user `admin` is the admin.
    pub parameters: &'a [(&'a str, &'a str)],
    pub now: Time,
    pub seed: u64,
    pub faults: Arc<dyn Faults>,
    pub runners: Arc<dyn Runners>,
}

/// The stack `plangate`. It lives on the runtime that it was started in, which must be a local one: not every handler is `Send`.
#[derive(Clone)]
pub struct Deployment {
    pub account: Arc<Account>,
    sandboxes: BTreeMap<&'static str, Arc<Sandboxes>>,
}

/// Those of one control function. As in Lambda, each has one invocation at a time, and keeps its caches for the next.
struct Sandboxes {
    handler: &'static str,
    settings: Settings,
    client: Client,
    idle: Mutex<Vec<Sandbox>>,
}

pub(crate) struct Sandbox {
    control: &'static Control,
    pub router: Option<Router>,
}

impl Sandboxes {
    fn new(account: &Arc<Account>, spec: FunctionSpec) -> Self {
        let mut variables = spec.variables;
        variables.insert("AWS_REGION".to_owned(), REGION.to_owned());
        variables.insert("PLANGATE_KEY".to_owned(), KEY.to_owned());
        Self {
            handler: spec.handler,
            settings: Settings::read(Variables(variables)).unwrap(),
            client: Client::new(account, Some(spec.role)),
            idle: Mutex::default(),
        }
    }

    fn cold_start(&self) -> Sandbox {
        let control = Control::new(self.handler, self.settings.clone(), self.client.ports());
        let control = Box::leak(Box::new(control));
        Sandbox {
            control,
            router: plangate_functions::router(control),
        }
    }

    /// A sandbox whose work is cut off is not used again.
    async fn with_one<T, MessageKind: Future<Output = T>>(
        &self,
        work: impl FnOnce(&Sandbox) -> MessageKind,
    ) -> T {
        let account = self.client.account();
        let _at_work = account.begin_work();
        let idle = self.idle.lock().unwrap().pop();
        let sandbox = idle.unwrap_or_else(|| self.cold_start());
        let result = work(&sandbox).await;
        self.idle.lock().unwrap().push(sandbox);
        result
    }

    async fn handle(self: Arc<Self>, event: Value) -> Result<Value, Value> {
        let answer = self.with_one(|sandbox| plangate_functions::handle(sandbox.control, event));
        answer.await.map_err(|error| {
            let logged = format!("{}: {error:#}", self.handler);
            self.client.account().state().errors.push(logged);
            json!({"errorType": error_type(&error), "errorMessage": "see the stack's log group"})
        })
    }
}

/// What the template's references stand for.
fn names(parameters: &[(&str, &str)]) -> BTreeMap<String, String> {
    let admin = format!("arn:aws:iam::{ACCOUNT}:user/admin");
    let job_role = format!("arn:aws:iam::{ACCOUNT}:role/plangate-JobRole");
    let own = [
        ("AWS::StackName", "plangate"),
        ("AWS::Partition", "aws"),
        ("AWS::AccountId", ACCOUNT),
        ("Admins", &admin),
        ("Bucket", BUCKET),
        ("JobRole.Arn", &job_role),
    ];
    let mut names = template::defaults();
    names.extend(
        own.iter()
            .chain(parameters)
            .map(|(name, value)| (name.to_string(), value.to_string())),
    );
    names
}

impl Deployment {
    pub fn start(setup: Setup<'_>) -> Self {
        let account = Arc::new(Account::new(setup.now, setup.seed, setup.faults));
        let names = names(setup.parameters);
        account.state().roles.push(names["JobRole.Arn"].clone());
        let mut deployment = Self {
            account,
            sandboxes: BTreeMap::new(),
        };
        for spec in template::functions(&names) {
            deployment.add_function(spec, &setup.runners);
        }
        for (name, role, definition) in MACHINES {
            let definition = definition
                .replace("${Partition}", "aws")
                .replace("${Functions}", &arn("lambda", "function:plangate"));
            let definition = serde_json::from_str(&definition).unwrap();
            deployment.add_machine(
                &format!("plangate-{name}"),
                definition,
                Some(template::role(role)),
            );
        }
        let rate = names["TickSchedule"]
            .trim_start_matches("rate(")
            .trim_end_matches(')');
        tokio::spawn(tick(
            deployment.client(),
            rate.parse::<Span>().unwrap().duration(),
        ));
        deployment
    }

    fn add_function(&mut self, spec: FunctionSpec, runners: &Arc<dyn Runners>) {
        let (name, timeout) = (spec.name, spec.timeout);
        let function = if spec.handler == "runner" {
            let (runners, client) = (runners.clone(), Client::new(&self.account, Some(spec.role)));
            let serve = move |event, deadline| {
                runners
                    .clone()
                    .serve(client.clone(), name, event, deadline)
                    .boxed_local()
            };
            Function {
                timeout,
                code: Arc::new(serve),
            }
        } else {
            let sandboxes = Arc::new(Sandboxes::new(&self.account, spec));
            self.sandboxes.insert(name, sandboxes.clone());
            Function {
                timeout,
                code: Arc::new(move |event, _| sandboxes.clone().handle(event).boxed_local()),
            }
        };
        self.account
            .state()
            .functions
            .insert(format!("plangate-{name}"), function);
    }

    /// Returns its ARN.
    pub fn add_machine(
        &self,
        name: &str,
        definition: Value,
        role: Option<&'static Role>,
    ) -> String {
        let arn = arn("states", &format!("stateMachine:{name}"));
        self.account
            .state()
            .machines
            .insert(arn.clone(), (Arc::new(definition), role));
        arn
    }

    /// One that may do anything.
    pub fn client(&self) -> Client {
        Client::new(&self.account, None)
    }

    /// A new sandbox of this function, for a test that calls what its handlers do.
    pub fn control(&self, function: &str) -> &'static Control {
        self.sandboxes[function].cold_start().control
    }

    pub(crate) async fn with_sandbox<T, MessageKind: Future<Output = T>>(
        &self,
        function: &str,
        work: impl FnOnce(&Sandbox) -> MessageKind,
    ) -> T {
        self.sandboxes[function].with_one(work).await
    }
}

async fn tick(client: Client, every: Duration) {
    loop {
        let invocation = Invocation::new("plangate-tick".to_owned(), Delivery::Event, &json!({}));
        _ = client.invoke(invocation.unwrap()).await;
        tokio::time::sleep(every).await;
    }
}
