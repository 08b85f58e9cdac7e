//! A stack on which nothing is set but the gate of the getting-started guide.

use crate::support::*;

const SECRET_OUTPUT: &str =
    "output \"password\" {\n  value = \"hunter2-hunter2\"\n  sensitive = true\n}";

/// The project file that the guide has its reader save.
fn guides_project() -> &'static str {
    let (_, rest) = include_str!("../../../docs/getting-started.md")
        .split_once("# project.yaml\n")
        .unwrap();
    rest.split_once("```").unwrap().0
}

#[test]
fn nobody_has_a_right_that_no_admin_gave() {
    let case =
        Case::with("defaults", PIPELINE, &format!("{RECORDER}{SECRET_OUTPUT}")).on_own_stack(&[]);
    let user = serde_json::from_value(case.stack().local(&["env", "--as", "newcomer"])).unwrap();
    let refusal = |arguments: &[&str]| case.json_as(&user, arguments).refusal();
    case.write("project.yaml", guides_project());
    case.json(&["configure", "project.yaml"]).exits(0);

    // They may view, and decide an approval that names no group.
    let run = case.run("awaiting_approval", &[]);
    case.json_as(&user, &["show", &run.id]).exits(0);
    case.json_as(&user, &["approve", &run.id]).exits(0);
    run.ends("succeeded");
    case.json_as(&user, &["outputs", "@ID@"]).exits(0);

    case.write("ungated.yaml", &unattended());
    case.write(
        "script.yaml",
        "name: @ID@-own\nsteps: [{script: echo $S, env: {S: '<+secrets.getValue(\"any\")>'}}]",
    );
    for arguments in [
        &["state", "pull", "@ID@"][..],
        &["outputs", "@ID@", "--sensitive"],
        &["register", "ungated.yaml"],
        &["run", "script.yaml"],
        &["run", "@ID@"],
        &["destroy", "@ID@"],
        &["unregister", "@ID@"],
    ] {
        assert_eq!(refusal(arguments), "forbidden", "{arguments:?}");
    }

    // The guide's gate holds for any name, and for a script.
    case.stack()
        .role_that_may("infra-plan", "s3:GetObject".into());
    let reader = "arn:aws:iam::000000000000:role/infra-plan";
    let role = "arn:aws:iam::000000000000:role/infra-apply";
    case.write("renamed.yaml", &format!("name: @ID@-new\nprovisioners: {{@ID@-new: {{source: {{path: ./tf}}, roles: {{plan: '{reader}', apply: '{role}'}}}}}}\nsteps: [{{apply: @ID@-new}}]"));
    case.write(
        "scripted.yaml",
        &format!("name: @ID@-script\nsteps: [{{script: 'true', role: '{role}'}}]"),
    );
    for file in ["renamed.yaml", "scripted.yaml"] {
        let run = case.expect("awaiting_approval", &["run", file]);
        assert_eq!(case.json(&["approve", &run.id]).refusal(), "forbidden");
    }

    // A deploy step may call nothing, so it does not even learn that the function is missing.
    case.write("deploy.yaml", "name: @ID@-deploy\nsteps: [{deploy: {function: 'arn:aws:lambda:us-east-1:000000000000:function:any'}}]");
    assert_has(
        case.expect("failed", &["run", "deploy.yaml"]).message(),
        "AccessDenied",
    );

    // `access` gives what it says, and no more.
    let access = "groups: {all: ['arn:aws:iam::*:user/*']}\naccess: {members: [all]}";
    case.write("project.yaml", access);
    case.json(&["configure", "project.yaml"]).exits(0);
    case.json_as(&user, &["state", "pull", "@ID@"]).exits(0);
    case.json_as(&user, &["run", "ungated.yaml"]).exits(0);
    assert_eq!(refusal(&["run", "script.yaml"]), "forbidden");
}
