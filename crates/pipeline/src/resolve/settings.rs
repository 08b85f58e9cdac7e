//! What a pipeline takes from the project file: variables, selectors and infrastructure definitions. With no
//! project file at hand, as in `validate`, each is a guess.

use std::collections::BTreeMap;

use plangate_base::{Digest, text::suggest};
use plangate_expression::{Expression, OutputReference, Syntax};
use plangate_spec::placement::{RunnerChoice, RunnerKind};
use serde_json::Value;

use super::{scope::Scope, target::Target};
use crate::{
    project::{self, Selector},
    syntax::Infrastructure,
    yaml::Place,
};

/// For a step whose own selectors the project file does not have.
const DEFAULT_SELECTOR: &str = "default";

/// What lies at `path` in `whole`.
fn descend(whole: Expression, path: &[&str]) -> Result<Expression, String> {
    let Some((key, rest)) = path.split_first() else {
        return Ok(whole);
    };
    let inner = match whole {
        Expression::Map(mut entries) => {
            let hint = suggest(key, "keys there", entries.keys());
            entries.remove(*key).ok_or(hint)?
        }
        Expression::List(items) => key
            .parse()
            .ok()
            .and_then(|index| items.into_iter().nth(index))
            .ok_or("the list is shorter")?,
        Expression::Output(reference) => Expression::Output(OutputReference {
            path: [reference.path, vec![(*key).to_owned()]].concat(),
            ..reference
        }),
        _ => return Err("what is there has no parts".to_owned()),
    };
    descend(inner, rest)
}

impl<'a> Scope<'a> {
    pub(super) fn read_setting(&self, path: &[&str]) -> Result<Expression, Syntax> {
        let missing = |what: &str, hint: String| {
            Syntax::new(format!("{what} has nothing at `{}`", path.join(".")), hint)
        };
        let found = match (path, self.project) {
            (["infra", ..], _) if self.unknown_target.get() => Err(None),
            (["infra", rest @ ..], project) => {
                let hint = "put `- infrastructure: NAME` before this step";
                let target = self
                    .target
                    .borrow()
                    .clone()
                    .ok_or(Syntax::new("the stage has no infrastructure yet", hint))?;
                let found = descend(Expression::Map(target.entries), rest);
                found.map_err(|hint| {
                    project.map(|_| missing(&format!("the infrastructure `{}`", target.name), hint))
                })
            }
            (_, Some(project)) => {
                let mut value = &project.variables;
                for key in &path[2..] {
                    let known = value
                        .as_object()
                        .into_iter()
                        .flat_map(|entries| entries.keys());
                    value = value.get(key).ok_or_else(|| {
                        missing("the project file", suggest(key, "variables there", known))
                    })?;
                }
                Ok(self.nested(value)?)
            }
            (_, None) => Err(None),
        };
        found.or_else(|error| error.map_or_else(|| Ok(self.guess()), Err))
    }

    pub fn with_unknown_target<T>(&self, read: impl FnOnce() -> T) -> T {
        self.unknown_target.set(true);
        let result = read();
        self.unknown_target.set(false);
        result
    }

    /// The entries of the project file for these `names`, first in rank first.
    pub fn selectors(&self, place: &Place, names: Option<&Vec<String>>) -> Vec<&'a Selector> {
        let names = names.map(|names| self.fixed(|| self.texts(place, names)));
        let (Some(names), Some(project)) = (names, self.project) else {
            return Vec::new();
        };
        let mapped: Vec<&Selector> = names
            .iter()
            .filter_map(|name| project.selectors.get(name))
            .collect();
        if mapped.is_empty() {
            project
                .selectors
                .get(DEFAULT_SELECTOR)
                .into_iter()
                .collect()
        } else {
            mapped
        }
    }

    /// Where jobs run. Whoever starts a run has no say in it.
    pub fn runner_choice(
        &self,
        runner: Option<(Place, &String)>,
        image: Option<(Place, &String)>,
    ) -> RunnerChoice {
        let read = |(place, text): &(Place, &String)| self.fixed(|| self.text(place, text));
        let runner_kind = runner
            .as_ref()
            .and_then(read)
            .and_then(|name| RunnerKind::named(&name));
        if let Some((place, _)) = image.as_ref().filter(|_| {
            runner_kind
                .as_ref()
                .is_some_and(|runner_kind| *runner_kind != RunnerKind::CodeBuild)
        }) {
            self.fault(
                place,
                "only CodeBuild takes an `image`",
                "remove it, or write `runner: codebuild`",
            );
        }
        RunnerChoice {
            runner_kind: runner_kind.or(image.as_ref().map(|_| RunnerKind::CodeBuild)),
            image: image.as_ref().and_then(read),
        }
    }

    /// A selector that must be there.
    pub fn credentials(&self, place: &Place, name: &str) -> Option<&'a Selector> {
        let name = self.fixed(|| self.text(place, name))?;
        let found = project::find("selector", &name, &self.project?.selectors);
        found
            .map_err(|failure| self.fault(place, failure.message, failure.hint))
            .ok()
    }

    /// Reads an `infrastructure` step, and keeps its mapping for the rest of the stage.
    pub fn map_target(&self, place: &Place, written: &Infrastructure) -> Option<Expression> {
        let name = self.text(place, written.definition.as_deref().unwrap_or_default())?;
        self.target.replace(Some(Target {
            name: name.clone(),
            entries: BTreeMap::new(),
        }));
        let mut entries = BTreeMap::new();
        if let Some(project) = self.project.filter(|_| written.definition.is_some()) {
            let found = project::find("infrastructure definition", &name, &project.infrastructure);
            for (key, value) in found
                .map_err(|failure| self.fault(place, failure.message, failure.hint))
                .ok()?
            {
                let explain = |Syntax { message, hint }| {
                    Syntax::new(
                        format!("`{key}` of the infrastructure `{name}`: {message}"),
                        hint,
                    )
                };
                entries.extend(
                    self.read(place, |_| self.nested(value).map_err(explain))
                        .map(|entry| (key.clone(), entry)),
                );
            }
        }
        let own = |(key, value): (&String, &Value)| {
            (key.clone(), self.tree(&place.at("with").at(key), value))
        };
        entries.extend(written.with.iter().map(own));
        self.target.replace(Some(Target {
            name,
            entries: entries.clone(),
        }));
        Some(Expression::Map(entries))
    }

    /// Stable for a pipeline and its infrastructure, for names such as a Helm release's.
    pub(super) fn infrastructure_key(&self) -> String {
        let name = self
            .target
            .borrow()
            .as_ref()
            .map(|target| target.name.clone())
            .unwrap_or_default();
        Digest::of(format!("{}/{name}", self.pipeline.name)).hex()[..40].to_owned()
    }
}
