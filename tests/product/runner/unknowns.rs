//! Previews that are made with inputs which are known only after apply.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

/// Each part is replaced by a new value of `generation`, and the others change what is known.
const NETWORK: &str = r#"
variable "change" {
  type = object({
    generation = optional(map(number), {})
    zones      = optional(list(string), ["a", "b"])
    name       = optional(string, "net")
    has_extra  = optional(bool, true)
  })
}
resource "terraform_data" "vpc" { triggers_replace = lookup(var.change.generation, "vpc", 0) }
resource "terraform_data" "key" { triggers_replace = lookup(var.change.generation, "key", 0) }
resource "terraform_data" "subnet" {
  for_each         = toset(var.change.zones)
  triggers_replace = lookup(var.change.generation, each.key, 0)
}
output "id" { value = terraform_data.vpc.id }
output "name" { value = var.change.name }
output "subnets" { value = [for subnet in terraform_data.subnet : subnet.id] }
output "by_zone" { value = { for zone, subnet in terraform_data.subnet : zone => subnet.id } }
output "size" { value = parseint(substr(terraform_data.key.id, 0, 1), 16) % 3 + 1 }
output "all" { value = merge({ vpc = terraform_data.vpc.id }, var.change.has_extra ? { extra = "x" } : {}) }
output "token" {
  value     = "token-${terraform_data.key.id}"
  sensitive = true
}
"#;

const BY_VARIABLES: &str = r#"
variable "id" {
  type = string
  validation {
    condition     = length(var.id) == 36
    error_message = "Not an id."
  }
}
variable "name" {}
variable "subnets" { type = list(string) }
variable "by_zone" { type = map(string) }
variable "size" { type = number }
variable "all" { type = object({ vpc = string, extra = optional(string, "none") }) }
variable "token" { sensitive = true }
resource "terraform_data" "database" { triggers_replace = var.id }
resource "terraform_data" "named" { triggers_replace = upper(var.name) }
resource "terraform_data" "first" { triggers_replace = var.subnets[0] }
resource "terraform_data" "zoned" {
  for_each         = var.by_zone
  triggers_replace = each.value
}
resource "terraform_data" "per_subnet" { for_each = toset(var.subnets) }
resource "terraform_data" "counted" { count = var.size }
resource "terraform_data" "after_count" { triggers_replace = terraform_data.counted[*].id }
resource "terraform_data" "extra" { triggers_replace = var.all.extra }
resource "terraform_data" "signed" { triggers_replace = sha1(var.token) }
resource "terraform_data" "untouched" { triggers_replace = "same" }
module "inner" {
  source = "../inner"
  given  = var.all.vpc
}
output "database" { value = terraform_data.database.id }
"#;

const BY_STATE: &str = r#"
data "terraform_remote_state" "net" { backend = "local" }
data "terraform_remote_state" "app" { backend = "local" }
locals { net = data.terraform_remote_state.net.outputs }
resource "terraform_data" "cache" { triggers_replace = data.terraform_remote_state.app.outputs.database }
resource "terraform_data" "route" {
  count            = length(local.net.subnets)
  triggers_replace = local.net.subnets[count.index]
}
resource "terraform_data" "extra" { count = try(local.net.all.extra, null) == null ? 0 : 1 }
resource "terraform_data" "untouched" { triggers_replace = "same" }
"#;

const PIPELINE: &str = "
name: @ID@
variables: {change: {type: map, default: {}}}
provisioners:
  @ID@: {source: {path: ./net}, vars: {change: <+pipeline.variables.change>}, engine: &engine ENGINE}
  @ID@-app:
    source: {path: ./app}
    engine: *engine
    vars: {id: <+provisioner.@ID@.id>, name: <+provisioner.@ID@.name>, subnets: <+provisioner.@ID@.subnets>, by_zone: <+provisioner.@ID@.by_zone>,
           size: <+provisioner.@ID@.size>, all: <+provisioner.@ID@.all>, token: <+provisioner.@ID@.token>}
  @ID@-edge: {source: {path: ./edge}, engine: *engine, remote_state: {net: @ID@, app: @ID@-app}}
stages:
  - {id: net, steps: [{apply: @ID@}]}
  - {id: app, steps: [{apply: @ID@-app}]}
  - {id: edge, steps: [{apply: @ID@-edge}]}
";

fn fleet(name: &str, engine: &str) -> Case {
    let case = Case::new(name);
    case.write("pipeline.yaml", &PIPELINE.replace("ENGINE", engine));
    case.write("net/main.tf", NETWORK);
    case.write("app/main.tf", BY_VARIABLES);
    case.write(
        "inner/main.tf",
        "variable \"given\" {}\nresource \"terraform_data\" \"x\" { triggers_replace = var.given }",
    );
    case.write("edge/main.tf", BY_STATE);
    case
}

/// Of the readers: each address that is replaced or deleted, and each that is put off.
fn losses(case: &Case, run: &Run<'_>) -> [BTreeSet<String>; 2] {
    let [mut lost, mut put_off] = [BTreeSet::new(), BTreeSet::new()];
    let shown = run.show();
    for plan in items(&shown["plans"])
        .iter()
        .filter(|plan| plan["provisioner"] != case.id)
    {
        let listed = |list: &str| {
            plan["summary"][list]
                .as_array()
                .cloned()
                .unwrap_or_default()
        };
        let named = |one: &Value| {
            let reader = text(&plan["provisioner"]).rsplit('-').next().unwrap();
            format!("{reader} {}", text(&one["address"]))
        };
        let is_lost = |one: &&Value| one["action"] == "replace" || one["action"] == "delete";
        lost.extend(listed("resources").iter().filter(is_lost).map(named));
        put_off.extend(listed("put_off").iter().map(named));
    }
    [lost, put_off]
}

/// Previews each change to the network, applies it, and compares. Returns how many losses were predicted, and how many put off.
fn compare_with_real_plans(case: &Case, changes: &[Value]) -> [usize; 2] {
    case.run("succeeded", &[]);
    let mut counts = [0, 0];
    for change in changes {
        let variable = format!("change={change}");
        let preview = case.run(
            "succeeded",
            &[
                "--preview",
                "--stage",
                "net",
                "--downstream",
                "--var",
                &variable,
            ],
        );
        assert_eq!(preview.view["downstream_unknown"], Value::Null, "{change}");
        let [predicted, put_off] = losses(case, &preview);
        assert!(
            !predicted.iter().any(|one| one.contains("untouched")),
            "{change}"
        );
        let [real, _] = losses(case, &case.run("succeeded", &["--var", &variable]));
        for address in real {
            let is_put_off = put_off.contains(address.split('[').next().unwrap());
            assert!(
                predicted.contains(&address) || is_put_off,
                "{change}: {address} is in neither {predicted:?} nor {put_off:?}"
            );
            counts[usize::from(is_put_off)] += 1;
        }
    }
    counts
}

fn all_replaced() -> Value {
    json!({"generation": {"vpc": 1, "key": 1, "a": 1}, "has_extra": false})
}

#[test]
fn a_preview_tells_each_replacement_downstream_or_names_it_as_put_off() {
    let [predicted, put_off] =
        compare_with_real_plans(&fleet("unknown", "opentofu"), &[all_replaced()]);
    assert!(predicted >= 8 && put_off >= 1, "{predicted} {put_off}");
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_same_holds_for_24_changes_in_a_row() {
    let zones = [
        json!(["a", "b"]),
        json!(["a", "b", "c"]),
        json!(["b", "c"]),
        json!(["c"]),
    ];
    // Each part changes at a pace of its own, so that they come alone and together.
    let change = |step: usize| {
        json!({
            "generation": {"vpc": step / 3, "key": (step + 1) / 4, "a": step / 7, "b": step.div_ceil(2), "c": step / 5},
            "zones": zones[(step + 2) / 5 % 4],
            "name": format!("net-{}", step / 2),
            "has_extra": step % 11 < 6,
        })
    };
    let changes = Vec::from_iter((1..=24).map(change));
    let [predicted, put_off] = compare_with_real_plans(&fleet("unknowns", "opentofu"), &changes);
    println!("{predicted} predicted, {put_off} put off");
    assert!(predicted > put_off && put_off > 0);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_same_holds_for_the_oldest_and_the_newest_terraform() {
    for engine in ["terraform@1.5.7", "terraform@1.15.5"] {
        hosts().release(engine);
        let [predicted, _] =
            compare_with_real_plans(&fleet("unknown-tf", engine), &[all_replaced()]);
        assert!(predicted >= 8, "{engine}: {predicted}");
    }
}

#[test]
fn a_new_environment_whose_roots_read_each_other_is_previewed_whole() {
    let case = fleet("new", "opentofu");
    let ran = case.plangate(&["preview", "pipeline.yaml"]).exits(0);
    assert_has(&ran.stderr, "terraform_data.counted");
    assert_has(&ran.stderr, "its count is not known yet");
    let run = case.found(case.runs_of("@ID@").remove(0)).ends("succeeded");
    assert_eq!(run.planned(), ["@ID@", "@ID@-app", "@ID@-edge"]);
    assert_has(
        run.view["plans"][1]["unknown_inputs"].to_string(),
        &case.fill("var.id (@ID@.id)"),
    );
    assert_eq!(run.view["plans"][2]["changes"]["create"], 5);
    assert!(!run.show().to_string().contains("plangate-unknown"));
}

/// `reader` is given the id of a resource that has yet to be made.
fn with_reader(name: &str, reader: &str) -> Case {
    let case = Case::new(name);
    case.write(
        "net/main.tf",
        "resource \"terraform_data\" \"x\" {}\noutput \"id\" { value = terraform_data.x.id }",
    );
    case.write("app/main.tf", reader);
    case.write(
        "pipeline.yaml",
        "name: @ID@\nprovisioners:\n  @ID@: {source: {path: ./net}}\n  @ID@-app: {source: {path: ./app}, vars: {id: <+provisioner.@ID@.id>}}",
    );
    case
}

#[test]
fn a_root_that_needs_an_unknown_value_before_it_can_be_planned_is_put_off_whole() {
    let reader = r#"
variable "id" {}
provider "random" {
  alias    = "each"
  for_each = toset([var.id])
}
resource "random_id" "far" {
  provider    = random.each[var.id]
  byte_length = 1
}
resource "terraform_data" "near" { triggers_replace = var.id }
output "near" { value = terraform_data.near.id }
"#;
    let case = with_reader("early", reader);
    let shown = case
        .expect("succeeded", &["preview", "pipeline.yaml"])
        .show();
    assert_eq!(items(&shown["plans"]).len(), 1);
    assert_has(
        shown["steps"].to_string(),
        "put off: the engine needs one of these before it can plan: var.id",
    );
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn what_a_provider_with_an_unknown_setting_has_is_put_off_and_the_rest_is_planned() {
    let reader = r#"
variable "id" {}
provider "tls" {
  proxy { url = "http://127.0.0.1:1/${var.id}" }
}
resource "tls_private_key" "far" { algorithm = "ED25519" }
resource "terraform_data" "near" { triggers_replace = var.id }
output "near" { value = terraform_data.near.id }
output "far" { value = tls_private_key.far.id }
"#;
    let case = with_reader("setting", reader);
    let mirror = install("terraform-provider-tls", "4.3.0").join("plugins");
    case.json(&["toolchain", "push", "--mirror", mirror.to_str().unwrap()])
        .exits(0);
    case.run("awaiting_approval", &[]).approve_all();
    case.write(
        "net/main.tf",
        &case
            .read("net/main.tf")
            .replace("{}", "{ triggers_replace = 1 }"),
    );
    let shown = case
        .expect("succeeded", &["preview", "pipeline.yaml"])
        .show();
    let summary = &shown["plans"][1]["summary"];
    assert_eq!(
        column(&summary["put_off"], "address"),
        ["tls_private_key.far"]
    );
    assert_eq!(
        column(&summary["resources"], "address"),
        ["terraform_data.near"]
    );
    assert_eq!(column(&summary["outputs"], "name"), ["far", "near"]);
}
