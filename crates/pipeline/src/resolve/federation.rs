//! A provisioner's `federation`, parted into the plan's and the apply's. Whoever starts a run has no say in it.

use plangate_base::{ids::is_name, urls::is_secure};
use plangate_spec::federation::{Azure, Federation, Gcp, Vault};

use super::scope::Scope;
use crate::{syntax, yaml::Place};

/// Google Cloud takes no longer audience.
const LONGEST: usize = 230;

#[derive(Default)]
pub struct ByPhase<T> {
    pub plan: T,
    pub apply: T,
}

/// What a value must look like. Each goes into a URL or an environment variable.
struct Form {
    fits: fn(&str) -> bool,
    like: &'static str,
}

const PROVIDER: Form = Form {
    fits: |text| match text.split('/').collect::<Vec<_>>()[..] {
        [
            "projects",
            number,
            "locations",
            "global",
            "workloadIdentityPools",
            pool,
            "providers",
            name,
        ] => number.parse::<u64>().is_ok() && is_name(pool) && is_name(name),
        _ => false,
    },
    like: "projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER",
};
const SERVICE_ACCOUNT: Form = Form {
    fits: |text| {
        let parts = text.split_once('@');
        parts.is_some_and(|(name, domain)| is_dotted(name) && is_dotted(domain))
    },
    like: "NAME@PROJECT.iam.gserviceaccount.com",
};
const AZURE_ID: Form = Form {
    fits: is_dotted,
    like: "00000000-0000-0000-0000-000000000000",
};
const ADDRESS: Form = Form {
    fits: |text| {
        let is_plain = |letter: char| letter.is_ascii_graphic() && !"?#@\\".contains(letter);
        is_secure(text) && text.chars().all(is_plain)
    },
    like: "https://vault.example.com:8200",
};
const VAULT_PATH: Form = Form {
    fits: |text| text.trim_matches('/').split('/').all(is_dotted),
    like: "a name of letters, digits, `_`, `-` and `.`",
};

fn is_dotted(text: &str) -> bool {
    text.split('.').all(is_name)
}

/// Reads the keys under one of `gcp`, `azure` and `vault`.
struct Reader<'r, 'a> {
    place: Place,
    scope: &'r Scope<'a>,
}

impl Reader<'_, '_> {
    fn value(&self, key: &str, written: &str, form: &Form) -> String {
        let place = self.place.at(key);
        let Some(text) = self.scope.fixed(|| self.scope.text(&place, written)) else {
            return String::new();
        };
        if text.len() > LONGEST || !(form.fits)(&text) {
            let hint = format!("write {}, in at most {LONGEST} characters", form.like);
            self.scope
                .fault(&place, format!("this cannot be the `{key}`"), hint);
        }
        text
    }

    fn optional(&self, key: &str, written: &Option<String>, form: &Form) -> Option<String> {
        Some(self.value(key, written.as_ref()?, form))
    }

    /// `make` is given the identity of each phase.
    fn each<T>(&self, plan: &str, apply: &str, form: &Form, make: impl Fn(String) -> T) -> (T, T) {
        let plan = self.value("plan", plan, form);
        let apply = self.value("apply", apply, form);
        if !plan.is_empty() && plan.eq_ignore_ascii_case(&apply) {
            let message = "plan and apply must have different identities";
            self.scope
                .fault(&self.place, message, "give the plan one that can only read");
        }
        (make(plan), make(apply))
    }

    fn gcp(&self, keys: &syntax::Gcp) -> (Gcp, Gcp) {
        let provider = self.value("provider", &keys.provider, &PROVIDER);
        self.each(
            &keys.plan,
            &keys.apply,
            &SERVICE_ACCOUNT,
            |service_account| Gcp {
                provider: provider.clone(),
                service_account,
            },
        )
    }

    fn azure(&self, keys: &syntax::Azure) -> (Azure, Azure) {
        let tenant = self.value("tenant", &keys.tenant, &AZURE_ID);
        let subscription = self.optional("subscription", &keys.subscription, &AZURE_ID);
        self.each(&keys.plan, &keys.apply, &AZURE_ID, |client| Azure {
            tenant: tenant.clone(),
            subscription: subscription.clone(),
            client,
        })
    }

    fn vault(&self, keys: &syntax::Vault) -> (Vault, Vault) {
        let address = self.value("address", &keys.address, &ADDRESS);
        let namespace = self.optional("namespace", &keys.namespace, &VAULT_PATH);
        let mount = self.optional("mount", &keys.mount, &VAULT_PATH);
        self.each(&keys.plan, &keys.apply, &VAULT_PATH, |role| Vault {
            address: address.clone(),
            namespace: namespace.clone(),
            mount: mount
                .as_deref()
                .unwrap_or("jwt")
                .trim_matches('/')
                .to_owned(),
            role,
        })
    }
}

pub fn read(place: &Place, written: &syntax::Federation, scope: &Scope<'_>) -> ByPhase<Federation> {
    let under = |key: &str| Reader {
        place: place.at(key),
        scope,
    };
    let gcp = written.gcp.as_ref().map(|keys| under("gcp").gcp(keys));
    let azure = written
        .azure
        .as_ref()
        .map(|keys| under("azure").azure(keys));
    let vault = written
        .vault
        .as_ref()
        .map(|keys| under("vault").vault(keys));
    let (mut plan, mut apply) = (Federation::default(), Federation::default());
    (plan.gcp, apply.gcp) = gcp.unzip();
    (plan.azure, apply.azure) = azure.unzip();
    (plan.vault, apply.vault) = vault.unzip();
    ByPhase { plan, apply }
}

#[cfg(test)]
mod tests {
    use plangate_spec::adjust::Options;
    use serde_json::json;

    use crate::resolve::tests::{problems, spec_of};

    const GCP: &str = "gcp: {provider: projects/1/locations/global/workloadIdentityPools/p/providers/q, plan: r@x.com, apply: w@x.com}";
    const VAULT: &str = "vault: {address: 'https://example.com', plan: read, apply: write}";

    fn pipeline(federation: &str, branch: &str) -> String {
        format!(
            "name: web\nvariables: {{free: main}}\nprovisioners:\n  app:\n    source: {{git: 'https://example.com/a.git', branch: '{branch}'}}\n    federation: {{{federation}}}\n"
        )
    }

    #[test]
    fn each_phase_has_its_own_identity_and_a_preview_has_nothing_of_the_apply() {
        let mut spec = spec_of(&pipeline(&format!("{GCP}, {VAULT}"), "main"), json!({})).unwrap();
        let (_, inputs) = spec.plans().next().unwrap();
        let identities = [&inputs.plan, &inputs.apply].map(|access| {
            let federation = access.federation.clone();
            [
                federation.gcp.unwrap().service_account,
                federation.vault.unwrap().role,
            ]
        });
        assert_eq!(identities, [["r@x.com", "read"], ["w@x.com", "write"]]);

        let preview = Options {
            preview: true,
            ..Options::default()
        };
        spec.narrow(&preview).unwrap();
        let (_, inputs) = spec.plans().next().unwrap();
        assert!(inputs.apply.federation.is_empty());
        assert_eq!(inputs.plan.federation.audiences().len(), 2);
    }

    #[test]
    fn what_a_starter_could_choose_or_a_url_could_not_hold_is_refused() {
        let free = "<+pipeline.variables.free>";
        for (federation, branch, cause) in [
            (
                VAULT.to_owned(),
                free,
                "5: whoever starts a run could choose",
            ),
            (
                VAULT.replace("write", free),
                "main",
                "6: whoever starts a run could choose",
            ),
            (
                VAULT.replace("write", "READ"),
                "main",
                "6: plan and apply must have different",
            ),
            (
                VAULT.replace("https", "http"),
                "main",
                "6: this cannot be the `address`",
            ),
            (
                VAULT.replace("plan:", "mount: ../sys, plan:"),
                "main",
                "6: this cannot be the `mount`",
            ),
            (
                GCP.replace("projects/1", "projects/named"),
                "main",
                "6: this cannot be the `provider`",
            ),
            (
                GCP.replace("w@x.com", "w@x.com/more"),
                "main",
                "6: this cannot be the `apply`",
            ),
            (
                "azure: {tenant: 'a b', plan: r, apply: w}".to_owned(),
                "main",
                "6: this cannot be the `tenant`",
            ),
        ] {
            let found = problems(&pipeline(&federation, branch));
            assert!(
                found.len() == 1 && found[0].starts_with(cause),
                "{federation}: {found:?}"
            );
        }
    }
}
