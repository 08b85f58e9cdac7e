use std::{fs, path::Path};

use plangate_expression::Expression;
use plangate_pipeline::resolve::{self, Files, not_uploaded};
use plangate_spec::{Inputs, RunSpec, StepSpec, ValuesFile};

use crate::{Pipeline, Tree, source_scan};

const ONE_STATE: &str = "terraform {\n backend \"s3\" {\n bucket = \"b\"\n key = \"k\"\n }\n}";
const TWO_BY_TWO: &str =
    "matrix: {region: [eu, us], account: {payments: 011122223333, search: 444455556666}}";

/// The run of a pipeline that has one entry of `discover` with these `keys`, or else its first problem.
fn resolved(files: &[(&str, &str)], keys: &str) -> Result<RunSpec, String> {
    let folder = tempfile::tempdir().unwrap();
    let top = folder.path().canonicalize().unwrap();
    for (name, content) in files {
        fs::create_dir_all(top.join(name).parent().unwrap()).unwrap();
        fs::write(top.join(name), content).unwrap();
    }
    let text = format!("name: p\ndiscover:\n  - {{source: {{path: .}}, {keys}}}");
    let tree = Tree {
        of_git: &|_| None,
        top_of: &Path::to_owned,
        terragrunt: &|| unreachable!(),
    };
    let pipeline = Pipeline {
        text: &text,
        folder: Some(top),
    };
    let files = Files {
        locate: &|path| Some(not_uploaded(path)),
        source_scan: &source_scan(&tree, &[pipeline]).unwrap()[0].source_scan,
    };
    match resolve::check(&text, files) {
        Ok(checked) => Ok(checked.sample),
        Err(problems) => Err(problems[0].message.clone()),
    }
}

fn ids(spec: &RunSpec) -> Vec<&str> {
    spec.stages().map(|stage| stage.id.as_str()).collect()
}

fn inputs<'a>(spec: &'a RunSpec, id: &str) -> &'a Inputs {
    let steps = &spec.stage(&id.parse().unwrap()).unwrap().steps;
    steps.iter().find_map(StepSpec::planned).unwrap().1
}

#[test]
fn a_matrix_has_a_provisioner_for_each_combination_named_in_the_order_of_its_keys() {
    let with = "with: {vars: {of: '<+discover.account> <+discover.account.name> <+discover.region> <+discover.environment>'}}";
    let spec = resolved(&[("base/main.tf", "")], &format!("{TWO_BY_TWO}, {with}")).unwrap();
    assert_eq!(
        ids(&spec),
        [
            "base-eu-payments",
            "base-eu-search",
            "base-us-payments",
            "base-us-search"
        ]
    );
    assert_eq!(
        inputs(&spec, "base-us-payments").vars["of"],
        Expression::Value("011122223333 payments us us-payments".into())
    );
}

#[test]
fn a_value_may_have_several_settings_and_a_number_keeps_its_spelling() {
    let keys = "matrix: {tier: {big: {engine: 1.10, spare: true}}}, with: {vars: {of: '<+discover.tier> <+discover.tier.engine> <+discover.tier.spare>'}}";
    let spec = resolved(&[("db/main.tf", "")], keys).unwrap();
    assert_eq!(
        inputs(&spec, "db-big").vars["of"],
        Expression::Value("big 1.10 true".into())
    );
}

#[test]
fn combinations_never_share_a_state() {
    let workspace = |key: &str| {
        let keys = format!("{TWO_BY_TWO}, with: {{backend_config: {{key: '{key}'}}}}");
        let spec = resolved(&[("base/main.tf", ONE_STATE)], &keys).unwrap();
        inputs(&spec, "base-eu-search").workspace.to_string()
    };
    assert_eq!(workspace("same"), "eu-search");
    assert_eq!(workspace("<+discover.region>"), "eu-search");
    assert_eq!(
        workspace("<+discover.region>/<+discover.account>"),
        "default"
    );
    assert_eq!(workspace("<+discover.id>"), "default");
}

#[test]
fn the_combinations_of_a_var_file_share_its_backend_file_unless_they_have_their_own() {
    let files = [
        ("app/main.tf", ONE_STATE),
        ("app/env/prod.tfvars", ""),
        ("app/env/prod.tfbackend", ""),
        ("app/env/prod-us.tfbackend", ""),
    ];
    let spec = resolved(
        &files,
        "environments: 'env/*.tfvars', matrix: {region: [eu, us]}",
    )
    .unwrap();
    let state = |id: &str| {
        let inputs = inputs(&spec, id);
        let [ValuesFile::Local { path, .. }] = &inputs.backend_files[..] else {
            panic!("{inputs:?}")
        };
        assert_eq!(inputs.var_files.len(), 1);
        format!("{path} {}", inputs.workspace)
    };
    assert_eq!(state("app-prod-eu"), "env/prod.tfbackend prod-eu");
    assert_eq!(state("app-prod-us"), "env/prod-us.tfbackend default");
}

#[test]
fn a_change_to_a_matrix_affects_only_the_provisioners_whose_values_it_changes() {
    let written = |accounts: &str| {
        let keys = format!("matrix: {{account: {{{accounts}}}}}");
        let spec = resolved(&[("base/main.tf", "")], &keys).unwrap();
        spec.provisioners[&"base-a".parse().unwrap()].written
    };
    assert_eq!(written("a: 1, b: 2"), written("a: 1, b: 3, c: 4"));
    assert_ne!(written("a: 1, b: 2"), written("a: 9, b: 2"));
}

#[test]
fn a_remote_state_means_the_root_of_the_same_combination() {
    let reader = "data \"terraform_remote_state\" \"net\" {\n backend = \"local\"\n config = { path = \"../net/terraform.tfstate\" }\n}";
    let files = [("net/main.tf", ""), ("app/main.tf", reader)];
    let spec = resolved(&files, "matrix: {region: [eu, us]}").unwrap();
    let needs = &spec.stage(&"app-us".parse().unwrap()).unwrap().needs;
    assert_eq!(*needs, ["net-us".parse().unwrap()]);
}

#[test]
fn a_matrix_that_is_wrong_or_too_large_is_refused_with_the_cause() {
    let list = |count: u32| format!("{:?}", Vec::from_iter(0..count));
    let roots = [("a/main.tf", ""), ("b/main.tf", "")];
    for (matrix, cause) in [
        ("region: []", "`region` has no list or map of values"),
        ("region: eu", "`region` has no list or map of values"),
        ("region: [[eu]]", "a value in a matrix is text"),
        ("region: {eu: }", "a value in a matrix is text"),
        ("region: ['']", "this cannot name an environment"),
        ("a.b: [eu]", "this cannot be a key of a matrix"),
        ("id: [eu]", "`<+discover.id>` already has a meaning"),
        (
            "environment: [dev], region: [eu]",
            "`<+discover.environment>` already has a meaning",
        ),
        (
            "region: [eu.1, eu-1]",
            "`a/eu.1` and `a/eu-1` would both be the provisioner `a-eu-1`",
        ),
        (
            &format!("x: {0}, y: {0}, z: {0}", list(1000)),
            "the matrix has more than 2000 combinations",
        ),
        (&format!("x: {}", list(1500)), "more than 2000 provisioners"),
    ] {
        let refusal = resolved(&roots, &format!("matrix: {{{matrix}}}")).err();
        assert_eq!(refusal.as_deref(), Some(cause));
    }
    let lone = resolved(&roots, "matrix: {environment: [dev]}").unwrap();
    assert_eq!(ids(&lone), ["a-dev", "b-dev"]);
}
