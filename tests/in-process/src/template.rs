//! What `infra/template.yaml` says of each function: its timeout, its variables, and what its role may do.
//!
//! The template's intrinsic functions are not evaluated. `!Ref Name` is read as `Name`, and `!If [...]` as a list.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use plangate_base::pattern::fits;
use serde_json::Value;

static TEMPLATE: LazyLock<Value> = LazyLock::new(|| {
    let mut text = include_str!("../../../infra/template.yaml").to_owned();
    for tag in "Sub Ref GetAtt If Not Equals And Or Condition Join Split Select".split(' ') {
        text = text
            .replace(&format!("!{tag} "), "")
            .replace(&format!("!{tag}\n"), "\n");
    }
    plangate_pipeline::yaml::read(&text).unwrap()
});

static ROLES: LazyLock<BTreeMap<&str, Role>> = LazyLock::new(|| {
    let roles = resources("AWS::IAM::Role");
    roles
        .map(|(name, role)| (name, Role::of(name, role)))
        .collect()
});

/// The names and the properties of those of one type.
fn resources(kind: &str) -> impl Iterator<Item = (&'static str, &'static Value)> {
    let all = TEMPLATE["Resources"].as_object().unwrap().iter();
    all.filter(move |(_, resource)| resource["Type"] == kind)
        .map(|(name, resource)| (name.as_str(), &resource["Properties"]))
}

fn as_text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// Each parameter that has a default.
pub fn defaults() -> BTreeMap<String, String> {
    let parameters = TEMPLATE["Parameters"].as_object().unwrap().iter();
    let defaults = parameters
        .filter_map(|(name, parameter)| Some((name.clone(), as_text(parameter.get("Default")?))));
    defaults.collect()
}

pub struct FunctionSpec {
    /// What follows the stack's name in its own.
    pub name: &'static str,
    pub handler: &'static str,
    pub role: &'static Role,
    pub timeout: Duration,
    pub variables: BTreeMap<String, String>,
}

/// `names` has the values of the parameters, and of whatever else a variable may refer to.
/// A variable that depends on a condition is left out, as for a stack with no page and no issuer.
pub fn functions(names: &BTreeMap<String, String>) -> Vec<FunctionSpec> {
    let globals = &TEMPLATE["Globals"]["Function"];
    let resolve = |value: &Value| {
        let text = as_text(value);
        names.get(&text).cloned().unwrap_or(text)
    };
    let spec = |(_, function): (&str, &'static Value)| {
        let variables = [globals, function]
            .into_iter()
            .filter_map(|one| one["Environment"]["Variables"].as_object());
        // One that has a condition is set only if `names` has the variable itself.
        let variable = |(name, value): (&String, &Value)| match value {
            Value::Array(_) => Some((name.clone(), names.get(name)?.clone())),
            _ => Some((name.clone(), resolve(value))),
        };
        let seconds = resolve(function.get("Timeout").unwrap_or(&globals["Timeout"]));
        let text = |key: &str| function[key].as_str().unwrap();
        FunctionSpec {
            name: text("FunctionName").trim_start_matches("${AWS::StackName}-"),
            handler: text("Handler"),
            role: role(text("Role").trim_end_matches(".Arn")),
            timeout: Duration::from_secs(seconds.parse().unwrap()),
            variables: variables.flatten().filter_map(variable).collect(),
        }
    };
    resources("AWS::Serverless::Function").map(spec).collect()
}

pub fn roles() -> impl Iterator<Item = &'static Role> {
    ROLES.values()
}

/// By its name in the template, such as `ApiRole`.
pub fn role(name: &str) -> &'static Role {
    &ROLES[name]
}

pub struct Role {
    pub name: &'static str,
    statements: Vec<&'static Value>,
}

/// A request as IAM sees it. Its resource is spelt as the template spells it.
#[derive(Debug)]
pub struct Access {
    action: &'static str,
    resource: String,
    /// The partitions of all the items that a transaction has, or the prefix of a listing.
    keys: Vec<String>,
}

impl Access {
    pub fn to_table(action: &'static str, partitions: impl IntoIterator<Item = String>) -> Self {
        Self {
            action,
            resource: "Table.Arn".to_owned(),
            keys: partitions.into_iter().collect(),
        }
    }

    pub fn to_index(index: &str) -> Self {
        Self {
            action: "dynamodb:Query",
            resource: format!("${{Table.Arn}}/index/{index}"),
            keys: Vec::new(),
        }
    }

    pub fn to_object(action: &'static str, key: &str) -> Self {
        Self {
            action,
            resource: format!("${{Bucket.Arn}}/{key}"),
            keys: Vec::new(),
        }
    }

    pub fn to_listing(action: &'static str, prefix: &str) -> Self {
        Self {
            action,
            resource: "Bucket.Arn".to_owned(),
            keys: vec![prefix.to_owned()],
        }
    }

    pub fn to_function(name: &str) -> Self {
        let functions = "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}";
        Self {
            action: "lambda:InvokeFunction",
            resource: format!("{functions}-{name}"),
            keys: Vec::new(),
        }
    }
}

/// IAM takes one value wherever it takes a list.
fn several(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(values) => values,
        one => std::slice::from_ref(one),
    }
}

fn any_fits(patterns: &Value, wanted: &str) -> bool {
    let mut patterns = several(patterns).iter().filter_map(Value::as_str);
    patterns.any(|pattern| fits(pattern, wanted))
}

impl Role {
    fn of(name: &'static str, role: &'static Value) -> Self {
        let managed = several(&role["ManagedPolicyArns"]).iter();
        let managed =
            managed.filter_map(|name| Some(&TEMPLATE["Resources"][name.as_str()?]["Properties"]));
        let policies = managed.chain(several(&role["Policies"]));
        let statements =
            policies.flat_map(|policy| several(&policy["PolicyDocument"]["Statement"]));
        Self {
            name,
            statements: statements.collect(),
        }
    }

    /// By the strictest reading: one statement must allow the action for every key of a transaction.
    pub fn allows(&self, access: &Access) -> bool {
        let applies = |statement: &&&Value| {
            let condition = &statement["Condition"];
            let patterns = [
                &condition["ForAllValues:StringLike"]["dynamodb:LeadingKeys"],
                &condition["StringLike"]["s3:prefix"],
            ];
            let admits = |patterns: &Value| {
                patterns.is_null() || access.keys.iter().all(|key| any_fits(patterns, key))
            };
            any_fits(&statement["Action"], access.action)
                && any_fits(&statement["Resource"], &access.resource)
                && patterns.into_iter().all(admits)
        };
        let mut applying = self.statements.iter().filter(applies).peekable();
        applying.peek().is_some() && applying.all(|statement| statement["Effect"] == "Allow")
    }
}
