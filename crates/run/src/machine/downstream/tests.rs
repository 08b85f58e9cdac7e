use std::collections::BTreeMap;

use plangate_base::{Digest, Time};
use plangate_expression::{Expression, Known, Output, stand_in};
use plangate_pipeline::{definition::Definition, file, project::Project, resolve::Start};
use plangate_plan::summary::PlannedOutput;
use plangate_spec::{MOST_STAGES, RunSpec, StepSpec, job::PlanJobSpec};
use serde_json::{Value, json};

use super::*;

/// A pipeline of the team `own`, whose one provisioner `net` has these variables.
fn preview(vars: &str) -> RunSpec {
    let text = format!(
        "name: one\nprovisioners:\n  net: {{source: {{git: 'https://example.com/a'}}, vars: {vars}}}\nsteps: [{{plan: net}}]"
    );
    let start = Start {
        run: &"run".parse().unwrap(),
        starter: "someone",
        automatic: false,
        now: Time(Default::default()),
        variables: &BTreeMap::new(),
        project: &Project::default(),
    };
    let spec = file::resolve(
        Definition {
            text,
            ..Definition::default()
        },
        &start,
    )
    .unwrap();
    RunSpec {
        team: Some("own".to_owned()),
        ..spec
    }
}

fn live(id: &str, team: &str, reads: &[&str]) -> Live {
    Live {
        id: id.parse().unwrap(),
        team: Some(team.to_owned()),
        reads: reads.iter().map(|id| id.parse().unwrap()).collect(),
    }
}

fn waves(spec: &RunSpec) -> Vec<String> {
    let names = |wave: &Vec<_>| {
        let ids = wave
            .iter()
            .map(|stage: &plangate_spec::StageSpec| stage.id.as_str());
        ids.collect::<Vec<_>>().join(" ").replace("downstream-", "")
    };
    spec.waves[1..].iter().map(names).collect()
}

#[test]
fn a_reader_comes_after_all_that_it_reads_and_a_cycle_ends() {
    let fleet = [
        live("app", "own", &["net", "db"]),
        live("db", "own", &["net"]),
        live("apart", "own", &["dns"]),
        live("hen", "own", &["app", "egg"]),
        live("egg", "own", &["hen"]),
    ];
    let mut spec = preview("{}");
    add_stages(&mut spec, &fleet, Trust::OwnTeam, true);
    assert_eq!(waves(&spec), ["db", "app", "egg hen", "downstream"]);
    assert!(spec.waves[1..].iter().flatten().all(|stage| stage.preview));
}

#[test]
fn another_teams_credentials_are_only_for_a_protected_source() {
    let fleet = [
        live("ours", "own", &["net"]),
        live("theirs", "other", &["net"]),
    ];
    for (trust, expected) in [
        (Trust::AnyTeam, [true, true]),
        (Trust::OwnTeam, [true, false]),
        (Trust::OwnPipeline, [false, false]),
    ] {
        let mut spec = preview("{}");
        add_stages(&mut spec, &fleet, trust, false);
        let readers = spec
            .stages()
            .flat_map(|stage| &stage.steps)
            .filter_map(StepSpec::reader);
        assert_eq!(
            Vec::from_iter(readers.map(|reader| reader.has_credentials)),
            expected,
            "{trust:?}"
        );
    }
}

#[test]
fn readers_that_do_not_fit_the_run_are_named() {
    let fleet: Vec<Live> = (0..150)
        .map(|number| live(&format!("{number:064}"), "own", &["net"]))
        .collect();
    let mut spec = preview("{}");
    add_stages(&mut spec, &fleet, Trust::OwnTeam, true);
    assert_eq!(spec.stages().count(), MOST_STAGES);
    assert_eq!(spec.readers_left_out.len(), 150 - (MOST_STAGES - 2));
}

/// The reader's variables once output `size` of `up` is planned like this, or why it has no plan.
fn rebound(size: PlannedOutput, confides: bool) -> Result<Value, String> {
    let spec = preview("{size: 'is <+provisioner.up.size>', name: <+provisioner.up.name>}");
    let (id, written) = spec.plans().next().unwrap();
    let mut inputs = written.clone();
    inputs
        .places()
        .into_iter()
        .for_each(|(_, expression)| *expression = Expression::Value("live".into()));
    let tools = json!({"engine_version": "1", "engine": Digest::of(""), "git": Digest::of(""), "providers": {}});
    let mut job_spec = PlanJobSpec::new(
        id.clone(),
        inputs,
        serde_json::from_value(tools).unwrap(),
        false,
    );
    let changed = Changed {
        before: [("name".to_owned(), Output::new("newer".into(), false))].into(),
        planned: [
            ("size".to_owned(), size),
            ("unread".to_owned(), PlannedOutput::Unknown),
        ]
        .into(),
        confides,
        own_state: None,
    };
    let rebinding = Rebinding {
        written: written.clone(),
        planned: PlannedUpstream([("up".parse().unwrap(), changed)].into()),
    };
    let done = rebinding
        .check()
        .and_then(|()| rebinding.apply_to(&mut job_spec, Known::new()));
    done.map_err(|failure| failure.message)?;
    Ok(Expression::Map(job_spec.inputs.vars)
        .value(&Default::default())
        .unwrap())
}

#[test]
fn only_what_reads_a_changed_output_is_bound_again_and_nothing_is_guessed() {
    let known = |sensitive| PlannedOutput::Known(Output::new("large".into(), sensitive));
    assert_eq!(
        rebound(known(false), false).unwrap(),
        json!({"size": "is large", "name": "live"})
    );
    assert_eq!(rebound(known(true), true).unwrap()["size"], "is large");
    for gone in [known(true), PlannedOutput::Removed] {
        assert!(
            rebound(gone, false)
                .unwrap_err()
                .contains("has no output `size`")
        );
    }
    assert_eq!(
        rebound(PlannedOutput::Unknown, true).unwrap()["size"],
        format!("is {}", stand_in::of("up.size"))
    );
}

#[test]
fn a_path_or_a_formula_is_unknown_only_where_it_meets_an_unknown_part() {
    let spec = preview(
        "{known: '<+provisioner.up.net.name>', unknown: '<+provisioner.up.net.ids[0]>', beneath: '<+provisioner.up.net.tags.a>', \
          computed: '<+provisioner.up.net.ids[0].toUpperCase()>'}",
    );
    let partly = PlannedOutput::PartlyKnown(
        Output::new(json!({"name": "n", "ids": [null]}), false),
        json!({"ids": [true], "tags": true}),
    );
    let changed = Changed {
        planned: [("net".to_owned(), partly)].into(),
        ..Changed::default()
    };
    let mut known = Known::new();
    PlannedUpstream([("up".parse().unwrap(), changed)].into()).lay_over(&mut known);
    let mut vars = Expression::Map(spec.plans().next().unwrap().1.vars.clone());
    vars.bind(&known).unwrap();
    let unknown = stand_in::of("up.net");
    assert_eq!(
        vars.value(&Default::default()).unwrap(),
        json!({"known": "n", "unknown": unknown, "beneath": unknown, "computed": unknown})
    );
}
