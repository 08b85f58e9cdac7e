//! What a reviewer must know of a change to a pipeline file.

use plangate_base::text::list;
use plangate_plan::gate::{self, Gate};
use plangate_spec::RunSpec;
use similar::{Algorithm, DiffTag, capture_diff_slices, group_diff_ops};

use crate::resolve::Checked;
use crate::triggers::{OnPullRequest, Triggers};

/// Whether whatever passes `gate` passes `other` too.
fn implies(gate: &Gate, other: &Gate) -> bool {
    let has_no_more_groups = other.groups.is_empty()
        || !gate.groups.is_empty() && gate.groups.iter().all(|group| other.groups.contains(group));
    has_no_more_groups
        && gate.minimum >= other.minimum
        && (other.allow_starter || !gate.allow_starter)
        && (other.allow_console || !gate.allow_console)
}

fn in_words(gates: &[Gate]) -> String {
    let one = |gate: &Gate| {
        let groups = if gate.groups.is_empty() {
            "anyone".to_owned()
        } else {
            gate.groups.join(" or ")
        };
        let starter = if gate.allow_starter {
            ""
        } else {
            ", not the starter"
        };
        let console = if gate.allow_console {
            ", or the console"
        } else {
            ""
        };
        format!("{} of {groups}{starter}{console}", gate.minimum)
    };
    if gates.is_empty() {
        "no approval".to_owned()
    } else {
        gates.iter().map(one).collect::<Vec<_>>().join(", and ")
    }
}

/// Each way in which `new` asks less than `old`.
pub fn weakened(old: &Checked, new: &Checked) -> Vec<String> {
    let mut found = Vec::new();
    for (id, settings) in &new.sample.provisioners {
        let Some(before) = old.sample.provisioners.get(id) else {
            continue;
        };
        let gates = |spec: &RunSpec, own: &Option<Gate>| {
            gate::combined(spec.gates_of_people(id).into_iter().chain(own.clone()))
        };
        let (had, has) = (
            gates(&old.sample, &before.approval),
            gates(&new.sample, &settings.approval),
        );
        if !had
            .iter()
            .all(|old| has.iter().any(|new| implies(new, old)))
        {
            found.push(format!(
                "{id} needed {}, and would need {}",
                in_words(&had),
                in_words(&has)
            ));
        }
        let shared: Vec<_> = settings
            .shared_with
            .iter()
            .filter(|name| !before.shared_with.contains(name))
            .collect();
        found.extend(
            (!shared.is_empty())
                .then(|| format!("{id} could also be changed by {}", list(&shared))),
        );
    }
    let shares_any = new
        .sample
        .provisioners
        .keys()
        .any(|id| old.sample.provisioners.contains_key(id));
    if old.pipeline.name != new.pipeline.name && !shares_any {
        return found;
    }
    found.extend(
        (!old.sample.rollout.is_empty() && new.sample.rollout.is_empty())
            .then(|| "its provisioners would no longer go in phases".to_owned()),
    );
    let (old, new) = (&old.pipeline, &new.pipeline);
    let skippers: Vec<_> = new
        .allow_skip
        .iter()
        .filter(|who| !old.allow_skip.contains(who))
        .collect();
    found.extend(
        (!skippers.is_empty()).then(|| format!("{} could leave stages out", list(&skippers))),
    );
    found.extend(
        (new.triggers.reviews && !old.triggers.reviews)
            .then(|| "a pull request's reviews would count as approvals".to_owned()),
    );
    let applies = |triggers: &Triggers| triggers.pull_request == Some(OnPullRequest::Apply);
    found.extend(
        (applies(&new.triggers) && !applies(&old.triggers))
            .then(|| "pull requests could be applied before they are merged".to_owned()),
    );
    found.extend(
        (new.triggers.forks && !old.triggers.forks)
            .then(|| "forks would be previewed, with the plan's credentials".to_owned()),
    );
    found
}

/// The lines that differ, each with its sign, among a few that do not.
pub fn diff(old: &str, new: &str) -> Vec<String> {
    let (old, new): (Vec<&str>, Vec<&str>) = (old.lines().collect(), new.lines().collect());
    let mut lines = Vec::new();
    for group in group_diff_ops(capture_diff_slices(Algorithm::Patience, &old, &new), 3) {
        lines.extend(
            group
                .first()
                .map(|first| format!("@@ line {} @@", first.new_range().start + 1)),
        );
        for change in group {
            let (sign, added) = if change.tag() == DiffTag::Equal {
                (' ', 0..0)
            } else {
                ('-', change.new_range())
            };
            lines.extend(
                old[change.old_range()]
                    .iter()
                    .map(|line| format!("{sign} {line}")),
            );
            lines.extend(new[added].iter().map(|line| format!("+ {line}")));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file::check;

    fn between(old: &str, new: &str) -> Vec<String> {
        let read = |steps: &str| {
            check(&format!("name: p\nprovisioners: {{a: {{source: {{path: .}}}}}}\nsteps: [{{plan: a}}, {steps}{{apply: a}}]"), &|_| true).unwrap().0
        };
        weakened(&read(old), &read(new))
    }

    #[test]
    fn a_gate_is_weaker_if_anything_could_pass_it_that_could_not_before() {
        let gate = "{approval: ok, groups: [x], minimum: 2, allow_starter: false}, ";
        assert_eq!(
            between(gate, ""),
            ["a needed 2 of x, not the starter, and would need no approval"]
        );
        for (from, to) in [
            ("2", "1"),
            ("[x]", "[x, y]"),
            ("false", "true"),
            ("ok", "ok, when: 1 == 2"),
            ("ok", "ok, when: <+provisioner.a.n> == 2"),
        ] {
            assert_eq!(between(gate, &gate.replace(from, to)).len(), 1, "{to}");
        }
        assert_eq!(
            between(
                "{approval: ok}, ",
                "{approval: ok, approve_at: '2100-01-01T00:00:00Z'}, "
            )
            .len(),
            1
        );
        assert!(between(gate, &gate.replace('2', "3")).is_empty() && between("", gate).is_empty());
    }
}
