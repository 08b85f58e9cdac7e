//! Files that are wrong, and how they are refused.

use super::*;

#[test]
fn every_problem_is_reported_at_once_with_its_line() {
    let text = "\u{feff}name: web\r
provisioners:\r
  net:\r
    source: {git: 'ext::sh -c x', folder: ../up}\r
    env: {TF_CLI_ARGS_plan: -destroy}\r
  <+provisioner.net.name>: {extends: nett}\r
steps:\r
  - {apply: net, timeout: 10}\r
  - {plan: net, apply: net}\r
";
    let expected = [
        "4: this is not a git URL",
        "5: plangate controls `TF_CLI_ARGS_plan`",
        "6: this value must be known when the run starts",
        "6: there is no provisioner `nett` to extend",
        "8: \"10\" is not a length of time between 1s and 30d, such as `10m` or `1d 2h`",
    ];
    let found = problems(text);
    assert_eq!(found[..5], expected);
    assert!(
        found.len() == 6 && found[5].starts_with("9: a step needs exactly one of"),
        "{found:?}"
    );
    assert_eq!(
        problems(&NETWORK.replace("git'}", "git', folder: a/../..}")),
        ["3: `folder` must stay inside the source"]
    );
}

#[test]
fn a_file_that_is_empty_oversized_or_an_alias_bomb_is_refused() {
    let levels: String = (1..10)
        .map(|level| {
            format!(
                "  v{level}: &v{level} [{}]\n",
                vec![format!("*v{}", level - 1); 10].join(",")
            )
        })
        .collect();
    let bomb = format!("name: web\nvariables:\n  v0: &v0 [x]\n{levels}steps: [{{approval: Go}}]");
    for text in [
        String::new(),
        "name: web".to_owned(),
        format!("{NETWORK}#{}", "x".repeat(1 << 20)),
        bomb,
    ] {
        assert_eq!(problems(&text).len(), 1);
    }
}

#[test]
fn a_key_on_the_wrong_kind_of_step_or_a_reference_to_no_step_is_refused() {
    let text = "name: web\nsteps:\n  - {script: 'echo <+steps.biuld.outputs.x>', id: build}\n  - {approval: Go, env: {A: b}}\n";
    assert_eq!(
        problems(text),
        [
            "2: step `build` reads the outputs of step main/biuld, which does not exist",
            "4: `env` has no meaning on this approval step"
        ]
    );
}

#[test]
fn what_cannot_be_seen_in_a_pasted_file_is_named() {
    let hint = |text: &str| check_alone(text).err().unwrap().remove(0).hint;
    assert_eq!(
        hint(&NETWORK.replacen(": ", ":\u{a0}", 1)),
        "line 1 has a no-break space where YAML needs a plain one"
    );
    assert_eq!(
        hint(&format!("```yaml\n{NETWORK}```\n")),
        "remove the Markdown fence"
    );
}

#[test]
fn an_alias_bomb_and_deep_nesting_are_refused_by_their_limits() {
    let level = |n: usize| format!("  v{n}: &v{n} [{}]\n", format!("*v{}, ", n - 1).repeat(10));
    let bomb = format!(
        "name: web\nvariables:\n  v0: &v0 x\n{}",
        (1..12).map(level).collect::<String>()
    );
    let deep = format!(
        "name: web\nvariables:\n  v: {}{}",
        "[".repeat(70),
        "]".repeat(70)
    );
    for text in [bomb, deep] {
        assert!(
            problems(&text)[0]
                .contains("nests deeper than 64, or with its aliases holds over 250000"),
            "{:?}",
            problems(&text)
        );
    }
}

#[test]
fn a_source_or_file_that_is_unclear_or_unsafe_names_the_cause() {
    for (keys, cause) in [
        (
            "source: {url: 'http://example.com/a.zip'}",
            "not a URL that can be trusted",
        ),
        (
            "source: {url: 'https://u:p@example.com/a.zip'}",
            "holds a password",
        ),
        (
            "source: {s3: 's3://bucket/a.zip', branch: main}",
            "`branch` has no meaning on a `s3` source",
        ),
        ("source: {git: infra}", "not a git URL"),
        (
            "source: {git: /a}, var_files: [{contents: a = 1}]",
            "unknown key `contents`",
        ),
        (
            "source: {git: /a}, var_files: [{content: a = 1, path: b}]",
            "do not describe one file",
        ),
        (
            "source: {git: /a}, var_files: [{source: {git: /b}}]",
            "`paths` must name",
        ),
        (
            "source: {git: /a}, var_files: [{source: {git: /b}, paths: [../c]}]",
            "stay inside its source",
        ),
        (
            "source: {url: 'https://<+pipeline.variables.v>'}, apply_env: {A: b}",
            "whoever starts a run could choose",
        ),
        ("source: {git: /a}, vars: {a: 1, a: 2}", "duplicate"),
    ] {
        let found = problems(&format!(
            "name: web\nvariables: {{v: x}}\nprovisioners:\n  net: {{{keys}}}\n"
        ));
        assert!(found.concat().contains(cause), "{keys}: {found:?}");
    }
}

#[test]
fn settings_that_would_not_fit_a_provisioners_record_are_refused() {
    let shared_with = |count: usize| {
        let names: Vec<String> = (0..count)
            .map(|number| format!("pipeline-{number}"))
            .collect();
        format!(
            "name: web\nprovisioners:\n  net: {{source: {{git: /r}}, shared_with: {names:?}}}\nsteps: [{{apply: net}}]"
        )
    };
    assert_eq!(problems(&shared_with(1000)), [""; 0]);
    assert_eq!(
        problems(&shared_with(2000)),
        ["3: its `shared_with`, `approval` and `drift` take more than 16 KiB"]
    );
}
