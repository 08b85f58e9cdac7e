//! Reads the keys of a provisioner that its record keeps.

use plangate_base::{Digest, ProvisionerId, Time, text::shorten};
use plangate_plan::drift::Ignored;
use plangate_spec::ProvisionerSettings;
use serde_json::{Value, json};

use super::{approvals::check_gate, layers::Layers, scope::Scope};
use crate::yaml::Place;

impl Layers<'_> {
    /// Of all that the file says of how to plan it and apply it.
    fn written(&self, scope: &Scope<'_>) -> Digest {
        let shared =
            ["variables", "stages", "steps", "on_failure"].map(|key| Place::default().at(key));
        let own = self
            .all
            .iter()
            .map(|(place, _)| place)
            .chain(self.found.iter().map(|(_, place, _)| place));
        let values: Vec<_> = own
            .chain(&shared)
            .map(|place| scope.numbers.written(place))
            .collect();
        let found = self
            .found
            .as_ref()
            .map(|(found, ..)| (&found.folder, &found.var_file, &found.backend_file));
        // Only its own values of a matrix count, so that a new account changes nothing for the others.
        let matrix = self.found.iter().map(|(found, ..)| &found.matrix);
        let matrix = matrix
            .filter(|matrix| !matrix.is_empty())
            .map(|matrix| json!(matrix));
        let all: Value = [json!(values), json!(found)]
            .into_iter()
            .chain(matrix)
            .collect();
        Digest::of(all.to_string())
    }

    /// It is not passed on by `extends`.
    fn renamed_from(&self, scope: &Scope<'_>) -> Option<ProvisionerId> {
        let is_own = |place: &Place| place == self.place() || place.keys()[0] == "discover";
        let mut own = self.all.iter().filter(|(place, _)| is_own(place));
        let (place, text) = own.find_map(|(place, keys)| {
            Some((place.at("renamed_from"), keys.renamed_from.as_ref()?))
        })?;
        let outer = scope
            .found
            .replace(self.found.as_ref().map(|(found, ..)| (*found).clone()));
        // Whoever may only start a run may not choose whose state it takes.
        let old = scope.fixed(|| scope.parsed(&place, text));
        scope.found.replace(outer);
        old
    }

    fn root(&self) -> Option<String> {
        let (_, source) = self.source()?;
        let found = self.found.as_ref().map(|(found, ..)| &found.folder);
        let parts = [source.path.as_ref(), source.folder.as_ref(), found]
            .into_iter()
            .flatten();
        let names = parts
            .flat_map(|part| part.split('/'))
            .filter(|name| !["", ".", ".."].contains(name));
        let folder = Vec::from_iter(names).join("/");
        Some(shorten(if folder.is_empty() { "." } else { &folder }, 300))
    }

    pub fn settings(&self, environment: Option<String>, scope: &Scope<'_>) -> ProvisionerSettings {
        let approval = self.get("approval", |keys| &keys.approval);
        approval
            .iter()
            .for_each(|(place, gate)| check_gate(gate, place, scope));
        let drift = self.get("drift", |keys| &keys.drift);
        let (anyone, any_time) = (
            "any".parse().expect("a valid name"),
            Time(jiff::Timestamp::UNIX_EPOCH),
        );
        if let Some((place, Err(cause))) = drift
            .as_ref()
            .map(|(place, watch)| (place, watch.next(&anyone, any_time)))
        {
            scope.fault(place, cause, "write `schedule: \"0 6 * * *\"` with a `timezone` such as Europe/Paris, or `schedule: rate(6 hours)`");
        }
        if let Some((place, watch)) = &drift {
            for (index, pattern) in watch.ignore.iter().enumerate() {
                if let Err(cause) = Ignored::check(pattern) {
                    let hint = "write one such as aws_autoscaling_group.web.desired_capacity";
                    scope.fault(&place.at("ignore").at(index), cause, hint);
                }
            }
            if watch.schedule.is_none() && watch.ignore.is_empty() {
                scope.fault(
                    place,
                    "`drift` has neither `schedule` nor `ignore`",
                    "write `schedule: rate(6 hours)`",
                );
            }
        }
        let elsewhere = self
            .get("planned_elsewhere", |keys| &keys.planned_elsewhere)
            .is_some_and(|(_, given)| *given);
        // Its inputs may read an infrastructure, which only its steps have.
        let inputs = if elsewhere {
            None
        } else {
            scope.with_unknown_target(|| self.inputs(scope))
        };
        let renamed_from = self.renamed_from(scope);
        let moved_from =
            (self.id.as_ref()).and_then(|id| scope.files.source_scan.moved_from.get(id));
        let settings = ProvisionerSettings {
            moved_from: moved_from
                .filter(|_| renamed_from.is_none())
                .cloned()
                .unwrap_or_default(),
            renamed_from,
            root: self.root(),
            environment,
            shared_with: self
                .get("shared_with", |keys| &keys.shared_with)
                .map(|(_, names)| names.clone())
                .unwrap_or_default(),
            approval: approval.map(|(_, gate)| gate.clone()),
            workspace: inputs.map(|inputs| inputs.workspace).unwrap_or_default(),
            project: scope.pipeline.project.clone(),
            drift: drift.map(|(_, watch)| watch.clone()),
            // Whoever may only start a run may not destroy.
            expires_after: self
                .get("expires_after", |keys| &keys.expires_after)
                .and_then(|(place, text)| scope.fixed(|| scope.parsed(&place, text))),
            recheck_after: self
                .get("recheck_after", |keys| &keys.recheck_after)
                .and_then(|(place, text)| scope.fixed(|| scope.parsed(&place, text))),
            written: Some(self.written(scope)),
        };
        if json!(settings).to_string().len() > ProvisionerSettings::MOST_BYTES {
            scope.fault(
                self.place(),
                "its `shared_with`, `approval` and `drift` take more than 16 KiB",
                "name fewer pipelines or groups; a group may have many members",
            );
        }
        settings
    }
}
