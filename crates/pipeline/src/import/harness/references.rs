//! What one expression refers to. An error is the hint for why it cannot be converted.

use std::collections::BTreeSet;

use plangate_base::{ids::is_name, text::suggest};

use super::{
    converter::{At, Converter, Section},
    expressions::Language,
    node::Node,
    outline::{STEPS, path},
    scan::{enclosed_length, length, path_length},
    variables::{is_input, reference},
};

type Found = Result<String, String>;

const KNOWN: &str = "docs/harness.md lists the expressions that plangate has";

fn unquoted(text: &str) -> &str {
    ['"', '\'']
        .iter()
        .find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote))
        .unwrap_or(text)
}

/// The parts of `a.b["c"].get("d")[0]`. `None` for anything that computes.
pub fn segments(mut rest: &str) -> Option<Vec<String>> {
    let mut segments = Vec::new();
    while !rest.is_empty() {
        let enclosed = [("get(", ')'), ("[", ']'), ("\"", '"')]
            .into_iter()
            .find_map(|(open, close)| rest.strip_prefix(open)?.split_once(close));
        let (segment, after) = enclosed.or_else(|| {
            let mut end = 0;
            while let Some(next) = rest[end..].chars().next() {
                end += match next {
                    '<' if rest[end..].starts_with("<+") => length(&rest[end..])?,
                    _ if next.is_alphanumeric() || "_-$".contains(next) => next.len_utf8(),
                    _ => break,
                };
            }
            Some(rest.split_at(end)).filter(|_| end > 0)
        })?;
        segments.push(unquoted(segment).to_owned());
        rest = after
            .strip_prefix('.')
            .or(Some(after).filter(|after| after.is_empty() || after.starts_with('[')))?;
    }
    Some(segments).filter(|segments| !segments.is_empty())
}

fn joined(head: &str, rest: &[&str]) -> Found {
    match rest.iter().find(|key| {
        key.contains(['.', '[', ']', '"', '\'']) || key.contains('>') && !key.starts_with("<+")
    }) {
        Some(key) if !key.starts_with("<+") => {
            Err(format!("the key `{key}` cannot be written in a path"))
        }
        _ => Ok(format!("<+{}>", [&[head], rest].concat().join("."))),
    }
}

impl<'a> Converter<'a> {
    pub fn reference(&mut self, node: &Node<'_>, body: &str, at: At) -> Found {
        if path_length(body) < body.len() && segments(body).is_none() {
            return self.formula(node, body, at);
        }
        let argument = |call: &str| Some(body.strip_prefix(call)?.strip_suffix(')')?.trim());
        if let Some(name) = argument("secrets.getValue(") {
            let is_joined =
                enclosed_length(name) != Some(name.len()) && name.replace("<+", "").contains('+');
            let name = match is_joined {
                true => self.formula(node, name, at)?,
                false => self.translate(node, unquoted(name), Language::Plain, at),
            };
            // A Secret variable, or an encrypted output, is the secret already.
            let is_secret = name.starts_with("<+secrets.") || name.ends_with(".outputs>");
            return Ok(if is_secret {
                name
            } else {
                format!("<+secrets.getValue(\"{name}\")>")
            });
        }
        if let Some(alias) = argument("exportedVariables.getValue(") {
            return self.exported(unquoted(alias), at);
        }
        let inner = self.translate(node, body, Language::Plain, at);
        let segments = segments(&self.literal(&inner)).ok_or(KNOWN)?;
        let parts: Vec<&str> = segments.iter().map(String::as_str).collect();
        self.built_in(node, &parts, at)
            .unwrap_or_else(|| self.relative(&segments, at))
    }

    fn built_in(&mut self, node: &Node<'_>, parts: &[&str], at: At) -> Option<Found> {
        let pipeline = self.top.get("pipeline");
        let stage = at.stage.map_or(pipeline.get("stage"), |stage| {
            self.stages[stage].node.clone()
        });
        let spec = stage.get("spec");
        let either = |new: Node<'a>, old: Node<'a>| new.given().unwrap_or(old);
        let environment = either(
            spec.get("environment").get("environmentRef"),
            spec.get("infrastructure").get("environmentRef"),
        );
        let service = either(
            spec.get("service").get("serviceRef"),
            spec.get("serviceConfig").get("serviceRef"),
        );
        let of_stage = At { step: None, ..at };
        Some(match parts {
            ["matrix", _, ..] | ["repeat", "item", ..] => self.of_loop("", parts, at),
            [
                "strategy",
                key @ ("iteration" | "iterations" | "identifierPostFix"),
            ] => self.of_loop("", &[key], at),
            [
                within @ ("stage" | "step"),
                "matrix" | "repeat" | "iteration" | "iterations",
                ..,
            ] => self.of_loop(within, &parts[1..], at),
            ["pipeline", "executionId"] => Ok("<+run.id>".to_owned()),
            ["pipeline", "startTs"] => Ok("<+run.started_ms>".to_owned()),
            ["pipeline", "triggerType"] => Ok("<+run.trigger>".to_owned()),
            ["pipeline", "triggeredBy", "name" | "email"] => {
                self.note(
                    node,
                    "`triggeredBy` is the starter's ARN, or their token's subject",
                );
                Ok("<+run.starter>".to_owned())
            }
            ["pipeline", key @ ("identifier" | "name")] => {
                self.constant(&pipeline.get(key), "pipeline", At::default())
            }
            ["stage", key @ ("identifier" | "name" | "description")] => {
                self.constant(&stage.get(key), "stage", of_stage)
            }
            [holder @ ("project" | "org"), "identifier" | "name"] => self.constant(
                &pipeline.get(&format!("{holder}Identifier")),
                holder,
                At::default(),
            ),
            ["env", "identifier" | "name"] => self.constant(&environment, "env", of_stage),
            ["service", "identifier" | "name"] => self.constant(&service, "service", of_stage),
            ["infra", "identifier" | "name" | "infraIdentifier"] => {
                let definition = self.definition(&spec);
                self.constant(
                    &either(definition.get("identifier"), definition),
                    "infra",
                    of_stage,
                )
            }
            ["infra", rest @ ..] => joined("infra", rest),
            [key @ ("INFRA_KEY" | "INFRA_KEY_SHORT_ID")] => {
                self.note(
                    node,
                    format!("`{key}` is stable, but is not the value that Harness gave"),
                );
                joined(key, &[])
            }
            ["variable", rest @ ..] if !rest.is_empty() => joined("project.variables", rest),
            ["env", "variables", name] => self
                .constant(&environment, "env", of_stage)
                .and_then(|id| joined("project.variables.env", &[&id, name])),
            ["serviceVariables", name] => self
                .constant(&service, "service", of_stage)
                .and_then(|id| joined("project.variables.service", &[&id, name])),
            ["provisioner", first, rest @ ..] if *first != "steps" => {
                self.provisioned(first, rest, at)
            }
            [
                kind @ ("terraformPlanJson" | "terraformPlanHumanReadable"),
                whole,
            ] => {
                let step = whole.rsplit_once('.').map_or("", |(step, _)| step);
                let file = if *kind == "terraformPlanJson" {
                    "jsonFilePath"
                } else {
                    "humanReadableFilePath"
                };
                self.relative(&path(&[], &format!("{step}.plan.{file}")), at)
            }
            _ => return None,
        })
    }

    /// A field of the file. Unless it is a plain name, it goes by a variable, so that it is data in a script.
    fn constant(&mut self, field: &Node<'_>, holder: &str, at: At) -> Found {
        if field.is_empty() || field.value.is_object() || field.value.is_array() {
            return Err(format!("the file gives no `{}` for it", field.key()));
        }
        self.following = (self.following.0 + 1, self.following.1 + 1);
        let text = (self.following.0 < 10 && self.following.1 < 10_000)
            .then(|| self.text(field, at))
            .flatten();
        self.following.0 -= 1;
        let text = text.ok_or("the fields refer to each other in a cycle")?;
        if is_name(text.text()) || is_input(field) {
            return Ok(text.text().to_owned());
        }
        Ok(self.variable_for_literal(field, &format!("{holder}_{}", field.key()), text))
    }

    /// What a loop gives its copies. `within` is `stage` or `step`, or else empty for the nearest loop that has it.
    fn of_loop(&mut self, within: &str, keys: &[&str], at: At) -> Found {
        let step = at
            .step
            .map(|step| &self.steps[step])
            .filter(|_| within != "stage");
        let groups = step
            .iter()
            .flat_map(|step| step.groups.iter().rev().map(|(_, group)| group));
        let stage = at.stage.map(|stage| &self.stages[stage].node);
        let holders = step
            .map(|step| &step.node)
            .into_iter()
            .chain(groups)
            .chain(stage);
        let loops: Vec<Node<'a>> = holders
            .filter_map(|holder| holder.get("strategy").given())
            .collect();
        let mut values = loops
            .iter()
            .map(|own| keys.iter().fold(own.clone(), |outer, key| outer.get(key)));
        match values.find(|value| !value.value.is_null()) {
            Some(value) => self.constant(&value, keys[0], at),
            None if loops.iter().any(|own| !own.get("refused").is_empty()) => {
                Ok("unsupported".to_owned())
            }
            None => Err("no `strategy` around it has such a value".to_owned()),
        }
    }

    /// `<+provisioner.ID.NAME>`, or with no identifier an output of the stage's own provisioner.
    fn provisioned(&mut self, first: &str, rest: &[&str], at: At) -> Found {
        let own = self.steps.iter().rfind(|step| {
            Some(step.stage) == at.stage
                && step.section == Section::Provisioner
                && !step.rollback
                && step.kind() == "TerraformApply"
        });
        let by_step = self.steps.iter().find(|step| {
            Some(step.stage) == at.stage && step.id == first && !step.provisioner.is_empty()
        });
        match (own, by_step) {
            _ if !rest.is_empty() && self.steps.iter().any(|step| step.provisioner == first) => {
                joined("provisioner", &[&[first], rest].concat())
            }
            (_, Some(step)) if !rest.is_empty() => {
                joined(&format!("provisioner.{}", step.provisioner), rest)
            }
            (Some(step), _) if rest.is_empty() || !step.provisioner.contains("<+") => joined(
                &format!("provisioner.{}", step.provisioner),
                &[&[first], rest].concat(),
            ),
            _ if rest.is_empty() => {
                Err("the stage has no provisioner steps; write <+provisioner.ID.NAME>".to_owned())
            }
            _ => joined("provisioner", &[&[first], rest].concat()),
        }
    }

    fn exported(&mut self, alias: &str, at: At) -> Found {
        let [scope, key, name] = alias.split('.').collect::<Vec<_>>()[..] else {
            return Err("write SCOPE.ALIAS.NAME".to_owned());
        };
        let earlier = &self.steps[..at.step.unwrap_or(self.steps.len())];
        let found = earlier.iter().rposition(|step| {
            step.node.get("spec").get("outputAlias").get("key").raw() == key
                && (scope == "pipeline" || Some(step.stage) == at.stage)
        });
        self.of_step(
            found.ok_or(format!("no earlier step has the `outputAlias` {key}"))?,
            &["output", "outputVariables", name],
        )
    }

    /// A path may start at any level that it shares with where it stands.
    fn relative(&mut self, written: &[String], at: At) -> Found {
        let (step, stage) = (
            at.step.map(|step| &self.steps[step]),
            at.stage.map(|stage| self.stages[stage].path()),
        );
        let here = step
            .map(|step| step.path.clone())
            .or(stage.as_ref().map(|stage| path(stage, "spec")))
            .unwrap_or(vec!["pipeline".to_owned()]);
        let named = match written[0].as_str() {
            "stage" => stage,
            "step" => step.map(|step| step.path.clone()),
            "stepGroup" => step.and_then(|step| Some(step.groups.last()?.0.clone())),
            _ => None,
        };
        let candidates: Vec<Vec<String>> = match named {
            Some(start) => vec![[&start, &written[1..]].concat()],
            None => (0..=here.len())
                .rev()
                .map(|kept| [&here[..kept], written].concat())
                .collect(),
        };
        for whole in &candidates {
            if let Some(declared) = self.declared.get(whole) {
                let value = reference(&declared.name);
                return Ok(if declared.secret {
                    format!("<+secrets.getValue(\"{value}\")>")
                } else {
                    value
                });
            }
            let is_other = |index: &usize| {
                Some(*index) != at.step
                    || written[0] == "step"
                    || written.contains(&self.steps[*index].path[self.steps[*index].path.len() - 1])
                    || written[0] == "spec"
            };
            if let Some(index) = (0..self.steps.len())
                .filter(is_other)
                .find(|index| whole.starts_with(&self.steps[*index].path))
            {
                let rest: Vec<&str> = whole[self.steps[index].path.len()..]
                    .iter()
                    .map(String::as_str)
                    .collect();
                return self.of_step(index, &rest);
            }
        }
        let after = |key: &str| {
            written
                .iter()
                .rposition(|segment| segment == key)
                .and_then(|index| written.get(index + 1))
        };
        Err(match (after("variables"), after("steps")) {
            (Some(name), _) => format!(
                "there is no such variable there; {}",
                suggest(
                    name,
                    "variables",
                    BTreeSet::from_iter(self.declared.keys().filter_map(|path| path.last()))
                )
            ),
            (_, Some(name)) => format!(
                "there is no such step there; {}",
                suggest(
                    name,
                    "steps",
                    self.steps.iter().filter_map(|step| step.path.last())
                )
            ),
            _ => KNOWN.to_owned(),
        })
    }

    fn of_step(&mut self, index: usize, rest: &[&str]) -> Found {
        let step = self.steps[index].clone();
        let outputs = |id: &str| {
            format!(
                "stages.{}.steps.{id}.outputs",
                self.stages[self.stages[step.stage].host].id
            )
        };
        let (own, plan, terraform) = (
            outputs(&step.id),
            outputs(&step.plan),
            !step.provisioner.is_empty(),
        );
        match rest {
            ["output", "outputVariables", name, rest @ ..] if step.kind() == "ShellScript" => {
                joined(&own, &[&[*name], rest].concat())
            }
            ["output", "status"] if step.kind() == "Policy" => joined(&own, &["status"]),
            // The step is refused already.
            ["output", ..] if !STEPS.contains(&step.kind().as_str()) => joined(&own, &[]),
            ["output", "approverInputs", name] if step.kind() == "HarnessApproval" => {
                joined(&own, &[name])
            }
            ["output", "TF_JSON_OUTPUT_ENCRYPTED"] if step.kind() == "TerraformApply" => {
                joined(&own, &[])
            }
            ["output", _, ..] if step.kind() == "TerraformApply" => joined(&own, &rest[1..]),
            ["plan", "detailedExitCode"] if terraform => joined(&plan, &["exit_code"]),
            ["plan", "jsonFilePath"] if terraform => joined(&plan, &["json_file"]),
            ["plan", "humanReadableFilePath"] if terraform => joined(&plan, &["text_file"]),
            ["git", "revisions", "TF_CONFIG_FILES"] if terraform => joined(&plan, &["commit"]),
            ["git", "revisions", id] if terraform => joined(&plan, &["commits", id]),
            ["identifier" | "name" | "timeout" | "type" | "spec", ..] => {
                let named = |outer: Node<'a>, key: &&str| {
                    let mut items = outer.items().into_iter();
                    items
                        .find(|item| item.get("name").raw() == *key)
                        .map_or_else(|| outer.get(key), |item| item.get("value"))
                };
                self.constant(
                    &rest.iter().fold(step.node.clone(), named),
                    &step.id,
                    self.at(index),
                )
            }
            _ => Err(KNOWN.to_owned()),
        }
    }
}
