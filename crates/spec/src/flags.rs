//! The flags that a pipeline may add to the engine's commands.

use plangate_base::text::suggest;
use plangate_expression::Syntax;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::surgery::is_address;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Flags {
    pub init: Vec<String>,
    pub plan: Vec<String>,
    pub apply: Vec<String>,
}

pub const EXCLUDE: &str = "-exclude=";

impl Flags {
    /// The addresses that a plan leaves out.
    pub fn excludes(&self) -> Vec<String> {
        let flags = self.plan.iter();
        let addresses = flags.filter_map(|flag| flag.strip_prefix(EXCLUDE));
        addresses.map(str::to_owned).collect()
    }

    pub fn exclude_nothing(&mut self) {
        self.plan.retain(|flag| !flag.starts_with(EXCLUDE));
    }
}

/// These repeat what the runner does anyway, and some versions refuse a flag that is given twice.
const IMPLIED: [&str; 6] = [
    "-no-color",
    "-input=false",
    "-auto-approve",
    "-reconfigure",
    "-json",
    "-detailed-exitcode",
];

/// A flag that a later engine adds may do anything, so only known ones pass.
fn allowed(command: &str) -> Vec<&'static str> {
    let shown = [
        "compact-warnings",
        "consolidate-warnings",
        "consolidate-errors",
        "concise",
        "deprecation",
    ];
    match command {
        "init" => vec![
            "upgrade",
            "lockfile",
            "lock-timeout",
            "ignore-remote-version",
        ],
        "plan" => {
            let scope = ["refresh", "minimal-refresh", "exclude"];
            [&["parallelism", "lock-timeout"][..], &scope, &shown].concat()
        }
        _ => [&["parallelism", "lock-timeout"][..], &shown].concat(),
    }
}

/// Why the flag is refused, and what to do instead.
fn objection(name: &str) -> Option<(&'static str, &'static str)> {
    Some(match name {
        "out" | "generate-config-out" => {
            ("only the sealed plan is applied", "use the plan's exports")
        }
        "state" | "state-out" | "backup" | "backend" | "cloud" => {
            ("the state could be lost with the runner", "remove it")
        }
        "migrate-state" | "force-copy" => (
            "a plan may not write state",
            "move it with `plangate state push`",
        ),
        "lock" => (
            "a plan only reads, and an apply must be the one writer",
            "remove it; see `lock_timeout`",
        ),
        "destroy" | "refresh-only" => (
            "the run would not know what kind of plan it has",
            "use `destroy: true` on the plan step",
        ),
        "target" | "target-file" | "exclude-file" => (
            "a rollback must know that the apply was partial",
            "use `targets`, or -exclude=ADDRESS",
        ),
        "replace" => (
            "every rollback would replace it again",
            "use `plangate run --replace`",
        ),
        "var" | "var-file" => (
            "its values could not be kept out of logs",
            "use `vars` or `var_files`",
        ),
        "backend-config" => (
            "it could move managed state",
            "use `backend_config` or `backend_config_files`",
        ),
        "from-module" | "get" | "chdir" => (
            "only the registered source is planned",
            "use `source` and `folder`",
        ),
        "plugin-dir" => (
            "the apply must find the same providers",
            "use `plangate toolchain push --mirror`",
        ),
        "show-sensitive" => (
            "secrets stay out of logs",
            "use `plangate outputs --sensitive`",
        ),
        "input" => ("nobody is there to answer", "remove it"),
        _ => return None,
    })
}

/// The flag as the engine is to get it, or `None` if it need not.
pub fn check(command: &str, written: &str) -> Result<Option<String>, Syntax> {
    let flag = written
        .strip_prefix('-')
        .filter(|rest| rest.starts_with('-'))
        .unwrap_or(written);
    let lock = if command == "apply" {
        "-lock=true"
    } else {
        "-lock=false"
    };
    if IMPLIED.contains(&flag) || flag == lock {
        return Ok(None);
    }
    let name = flag
        .trim_start_matches('-')
        .split(['=', ' '])
        .next()
        .unwrap_or_default();
    if let Some((reason, hint)) = objection(name) {
        return Err(Syntax::new(format!("`-{name}` is refused: {reason}"), hint));
    }
    if !allowed(command).contains(&name) {
        let hint = suggest(name, "flags here", allowed(command));
        return Err(Syntax::new(
            format!("`-{name}` is not a flag of {command} that plangate passes on"),
            hint,
        ));
    }
    if name == "exclude" {
        return match flag.strip_prefix(EXCLUDE).filter(|rest| is_address(rest)) {
            Some(_) => Ok(Some(flag.to_owned())),
            None => Err(Syntax::new(
                "`-exclude` takes the address of a resource or a module",
                "write -exclude=module.NAME",
            )),
        };
    }
    if !flag.starts_with('-')
        || !flag
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-=:._".contains(&byte))
    {
        return Err(Syntax::new(
            "a flag is one word, and holds no expression",
            format!("write -{name} or -{name}=VALUE"),
        ));
    }
    Ok(Some(flag.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_harmless_flags_reach_the_engine() {
        assert_eq!(
            check("plan", "--parallelism=5"),
            Ok(Some("-parallelism=5".to_owned()))
        );
        assert_eq!(
            [
                check("plan", "-lock=false"),
                check("apply", "-auto-approve")
            ],
            [Ok(None), Ok(None)]
        );
        for flag in ["-minimal-refresh", "-exclude=module.a[\"x y\"].b.c[0]"] {
            assert_eq!(check("plan", flag), Ok(Some(flag.to_owned())));
        }
        for (command, flag) in [
            ("apply", "-lock=false"),
            ("apply", "--state-out=x"),
            ("plan", "-out=x"),
            ("plan", "-destroy"),
            ("plan", "-parallelism=5 -destroy"),
            ("plan", "parallelism"),
            ("plan", "-exclude=a.b -destroy"),
            ("apply", "-exclude=a.b"),
            ("plan", "-parallelism=<+pipeline.variables.n>"),
            ("init", "-backend=false"),
            ("init", "-parallelism=5"),
        ] {
            assert!(check(command, flag).is_err(), "{command} {flag}");
        }
        assert_eq!(
            check("plan", "-paralelism=5").unwrap_err().hint,
            "did you mean `parallelism`?"
        );
    }
}
