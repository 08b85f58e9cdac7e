//! Script and deploy steps.

use crate::support::*;

#[test]
fn scripts_and_provisioner_blocks_have_the_usual_utilities() {
    let using = "echo '[7]' > in.json; tar -czf a.tgz in.json; rm in.json; gunzip a.tgz; tar -xf a.tar; \
                 unzip -qo @DIR@/files.zip; find . -name '*.json' | sort | xargs jq '.[0]' >> @DIR@/seen";
    let curl = format!(
        "$(dirname $(command -v jq))/curl -fsS {} >> @DIR@/seen",
        hosts().url("public/greeting")
    );
    let configuration = "variable \"value\" {}\nresource \"terraform_data\" \"x\" {\n provisioner \"local-exec\" { command = \"bash -e @DIR@/using\" }\n}";
    let pipeline = format!("{PIPELINE}steps: [{{apply: @ID@}}, {{script: bash -e @DIR@/using}}]");
    let case = Case::with("utilities", &pipeline, configuration);
    hosts().put("public/greeting", "hello\n");
    case.write("using", &format!("cd $(mktemp -d); {using}; {curl}"));
    case.write("files/zipped.json", "[8]");
    zip(&case.path("files"), &case.path("files.zip"));
    case.run("succeeded", &[]);
    assert_eq!(case.read("seen"), "7\n8\nhello\n".repeat(2));
}
