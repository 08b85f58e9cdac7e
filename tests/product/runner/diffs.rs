//! A reviewer sees the whole change, in every form, and every error once.

use std::{collections::BTreeSet, process::Command};

use plangate_api::review;
use plangate_plan::summary::PlanJson;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::support::*;

const CHANGING: &str = r##"
variable "value" {}
locals {
  new    = var.value == "v2"
  reads  = [for n in range(20) : { Sid = "Read${n}", Effect = "Allow", Action = ["s3:GetObject"], Resource = "arn:aws:s3:::bucket-${n}/*" }]
  sends  = { Sid = "Send", Effect = "Allow", Action = [local.new ? "sqs:*" : "sqs:SendMessage"], Resource = "queue" }
  tuning = [for n in range(60) : "sysctl -w tuning.setting_${n}=1"]
}
resource "null_resource" "documents" {
  triggers = {
    policy = jsonencode({ Statement = concat(local.reads, [local.sends]) })
    script = join("\n", concat(local.tuning, [local.new ? "ufw disable" : "ufw enable"], local.tuning))
  }
}
resource "terraform_data" "lists" {
  triggers_replace = {
    hosts = concat(local.new ? ["first"] : [], [for n in range(300) : "host-${n}"])
    rules = concat(local.new ? [{ name = "telnet", port = 23 }] : [], [{ name = "web", port = local.new ? 8080 : 80 }])
    tags  = merge({ for n in range(250) : "tag${n}" => var.value }, { zone = local.new ? "public" : "private" })
  }
}
resource "terraform_data" "gone" {
  count = local.new ? 0 : 1
  input = { holds = "the invoices" }
}
resource "terraform_data" "steady" {}
resource "random_pet" "fresh" { count = local.new ? 1 : 0 }
resource "terraform_data" "follower" {
  lifecycle { replace_triggered_by = [terraform_data.steady, terraform_data.lists.id] }
}
data "local_file" "later" {
  count    = local.new ? 1 : 0
  filename = "${random_pet.fresh[0].id}.txt"
}
check "release" {
  assert {
    condition     = !local.new
    error_message = "v2 is not released yet"
  }
}
"##;

#[test]
fn every_form_shows_each_change_and_folds_the_rest() {
    let steps = "steps: [{plan: @ID@}, {approval: Go, minimum: 2, inputs: {window: none}, when: <+pipeline.variables.value> == v2}, {apply: @ID@}]";
    let case = Case::with("whole", &format!("{PIPELINE}{steps}"), CHANGING);
    case.run("succeeded", &[]);
    let run = case.run(
        "awaiting_approval",
        &["--var", "value=v2", "--replace", "null_resource.documents"],
    );
    case.json(&["approve", &run.id, "--input", "window=tonight"])
        .exits(0);

    let show = |options: &[&str]| {
        case.plangate(&[&["show", &run.id], options].concat())
            .exits(0)
            .stdout
    };
    let [page, file] = case.pages(&run.id, "1 of 2");
    for form in [show(&[]), show(&["--format", "markdown"]), page, file] {
        let form = without_spacing(&form.replace('→', "->").replace('−', "-").replace(": ", " "));
        for change in [
            r#"Statement[20].Action[0] "sqs:SendMessage" -> "sqs:*" # in Sid "Send""#,
            "(57 unchanged lines)",
            "- ufw enable + ufw disable",
            r#"+ triggers_replace.hosts[0] "first""#,
            r#"+ triggers_replace.rules[0].name "telnet""#,
            "triggers_replace.rules[1].port 80 -> 8080",
            r#"in name "web""#,
            r#"triggers_replace.tags.zone "private" -> "public""#,
            r#"- input.holds "the invoices""#,
            "+ id (known after apply)",
            "triggered by terraform_data.lists.id",
            "data.local_file.later[0]",
            "v2 is not released yet",
            "to replace null_resource.documents",
            r#"value "v2""#,
            r#"window "tonight""#,
        ] {
            assert_has(&form, change);
        }
        for unchanged in ["bucket-7", "setting_30", "host-7", "terraform_data.steady"] {
            assert!(!form.contains(unchanged), "{unchanged} in {form}");
        }
    }
    assert_has(
        show(&["--export", "text"]),
        "# terraform_data.gone[0] will be destroyed",
    );
    case.json(&["reject", &run.id]).exits(0);
    let targeted = case.run(
        "succeeded",
        &[
            "--preview",
            "--var",
            "value=v2",
            "--target",
            "random_pet.fresh",
        ],
    );
    assert_has(
        case.plangate(&["show", &targeted.id, "--format", "markdown"])
            .stdout,
        "Limited to the targets random_pet.fresh",
    );
}

#[test]
fn a_change_that_is_larger_than_an_answer_of_the_api_comes_whole() {
    let configuration = r#"
        variable "value" {}
        resource "null_resource" "large" { triggers = { text = file("large.txt") } }
    "#;
    let case = Case::with("large", PIPELINE, configuration);
    let lines: Vec<String> = (0..7000)
        .map(|number| format!("{number}{}", "x".repeat(1000)))
        .collect();
    case.write("tf/large.txt", &lines.join("\n"));
    let run = case.detach(&["--preview"]).ends("succeeded");
    let shown = case.plangate(&["show", &run.id]).exits(0).stdout;
    let added: Vec<&str> = shown
        .lines()
        .filter_map(|line| line.trim_start().strip_prefix("+ "))
        .filter(|line| line.ends_with('x'))
        .collect();
    assert!(added == lines, "{} lines", added.len());
}

#[test]
fn each_failed_step_shows_its_own_error_once_with_the_engines_values() {
    let pipeline = "
name: @ID@
provisioners:
  @ID@: {source: {path: ./tf}}
  @ID@-init: {source: {path: ./other}}
stages:
  - {id: one, needs: [], steps: [{plan: @ID@}]}
  - {id: two, needs: [], steps: [{plan: @ID@-init}]}
";
    let configuration = r#"
variable "sizes" { default = { a = 1 } }
resource "terraform_data" "node" {
  for_each = toset(["a", "b"])
  input    = var.sizes[each.key]
}
"#;
    let case = Case::with("errors", pipeline, configuration);
    case.write(
        "other/main.tf",
        "terraform {\n  backend \"s3\" {\n    region = \"us-east-1\"\n    colour = 1\n  }\n}\n",
    );
    let followed = case.plangate(&["run", "pipeline.yaml"]).exits(1).stderr;
    let id = text(&case.runs_of("@ID@")[0]["id"]).to_owned();
    let show = |options: &[&str]| {
        case.plangate(&[&["show", &id], options].concat())
            .exits(0)
            .stdout
    };
    let [page, file] = case.pages(&id, "two/plan");
    // The page also has the log of the first step that failed, which repeats its error.
    let page = page.split("Log of ").next().unwrap().to_owned();
    for form in [
        followed,
        show(&[]),
        show(&["--format", "markdown"]),
        page,
        file,
    ] {
        for part in [
            r#"each.key is "b""#,
            r#"on main.tf line 5, in resource "terraform_data" "node""#,
            r#"An argument named "colour""#,
        ] {
            assert_eq!(form.matches(part).count(), 1, "{part} in {form}");
        }
        assert!(
            !form.contains("[reset]") && !form.contains('\u{1b}'),
            "{form}"
        );
    }
}

/// Makes values in which no word or number comes twice, and changes them a little.
struct Generator {
    random: StdRng,
    count: u32,
}

impl Generator {
    fn word(&mut self) -> String {
        self.count += 1;
        format!("zz{}q", self.count)
    }

    fn value(&mut self, depth: u32) -> Value {
        let length = self.random.random_range(0..6);
        match self.random.random_range(0..if depth == 0 { 5 } else { 10 }) {
            0 | 1 => self.word().into(),
            2 => [
                json!(null),
                json!(true),
                json!(false),
                json!(""),
                json!(0),
                json!(1.5),
            ][length]
                .clone(),
            3 => (0..length * 6)
                .map(|_| self.word())
                .collect::<Vec<_>>()
                .join("\n")
                .into(),
            4 => format!("{}{}", "padding ".repeat(length * 60), self.word()).into(),
            5 | 6 => (0..length).map(|_| self.value(depth - 1)).collect(),
            7 | 8 => (0..length)
                .map(|index| (format!("key{index}"), self.value(depth - 1)))
                .collect(),
            _ => json!({"document": self.value(depth - 1)})
                .to_string()
                .into(),
        }
    }

    fn changed(&mut self, value: &Value) -> Value {
        match value {
            Value::Array(items) => {
                let mut changed: Vec<Value> = Vec::new();
                for item in items {
                    match self.random.random_range(0..8) {
                        0 => {}
                        1 => changed.extend([self.value(1), item.clone()]),
                        2 => changed.insert(0, item.clone()),
                        3 | 4 => changed.push(self.changed(item)),
                        _ => changed.push(item.clone()),
                    }
                }
                changed.into()
            }
            Value::Object(entries) => {
                let entry = |(key, entry): (&String, &Value)| match self.random.random_range(0..6) {
                    0 => (format!("{key}x"), entry.clone()),
                    1 | 2 => (key.clone(), self.changed(entry)),
                    _ => (key.clone(), entry.clone()),
                };
                entries.iter().map(entry).collect()
            }
            Value::String(text) if text.starts_with('{') => {
                self.changed(&text.parse().unwrap()).to_string().into()
            }
            Value::String(text) if text.contains('\n') => {
                let lines = self.changed(&text.lines().collect());
                items(&lines)
                    .iter()
                    .filter_map(Value::as_str)
                    .collect::<Vec<_>>()
                    .join("\n")
                    .into()
            }
            Value::String(text) if text.starts_with("padding") => {
                format!("{text} {}", self.word()).into()
            }
            _ => self.value(1),
        }
    }
}

fn words_in(text: &str) -> BTreeSet<String> {
    text.split("zz")
        .skip(1)
        .map(|rest| rest.split('q').next().unwrap().to_owned())
        .collect()
}

#[test]
fn every_value_that_the_engine_marks_as_changed_is_in_the_review() {
    let mut generator = Generator {
        random: StdRng::seed_from_u64(7),
        count: 0,
    };
    let before: Vec<Value> = (0..300).map(|_| generator.value(3)).collect();
    let after: Vec<Value> = before
        .iter()
        .map(|value| generator.changed(value))
        .collect();
    let case = Case::new("generated");
    let configuration = r#"
        locals { values = jsondecode(file("values.json")) }
        resource "terraform_data" "pair" {
          count            = length(local.values)
          triggers_replace = local.values[count.index]
        }
    "#;
    case.write("main.tf", configuration);
    let tofu = |arguments: &[&str]| {
        let mut command = Command::new(installed("tofu"));
        command
            .args(arguments)
            .env("CHECKPOINT_DISABLE", "1")
            .current_dir(case.path(""));
        case.finish(command).exits(0).stdout
    };
    case.write("values.json", &json!(before).to_string());
    tofu(&["apply", "-auto-approve"]);
    case.write("values.json", &json!(after).to_string());
    tofu(&["plan", "-out=plan"]);
    let plan: PlanJson = serde_json::from_str(&tofu(&["show", "-json", "plan"])).unwrap();
    let blocks: Vec<_> = review::blocks(&plan.summary(&plan.sensitive())).collect();

    let (mut changed, mut found, mut folded) = (0, 0, 0);
    for theirs in tofu(&["show", "-no-color", "plan"])
        .split("  # terraform_data.pair[")
        .skip(1)
    {
        let index: usize = theirs.split(']').next().unwrap().parse().unwrap();
        let block = blocks
            .iter()
            .find(|block| {
                block
                    .title
                    .starts_with(&format!("terraform_data.pair[{index}] "))
            })
            .unwrap();
        let ours: Vec<&str> = block
            .details
            .iter()
            .map(|detail| detail.text.as_str())
            .collect();
        let explain = || format!("ours:\n{}\ntheirs:\n{theirs}", ours.join("\n"));
        assert!(
            ours.iter().any(|line| line.starts_with("triggers_replace")),
            "{}",
            explain()
        );
        let [old, new, shown] = [
            before[index].to_string(),
            after[index].to_string(),
            ours.join(" "),
        ]
        .map(|text| words_in(&text));
        // The engine also marks what has only shifted along a list. What is on both sides may be folded.
        let marked = theirs
            .lines()
            .filter(|line| line.trim_start().starts_with(['+', '-', '~']));
        let marked: BTreeSet<String> = marked
            .flat_map(words_in)
            .filter(|word| old.contains(word) != new.contains(word))
            .collect();
        assert!(
            marked.is_subset(&shown) && (&old ^ &new).is_subset(&shown),
            "{}",
            explain()
        );
        changed += 1;
        found += marked.len();
        folded += old.difference(&shown).count();
    }
    assert!(
        changed > 200 && found > 1000 && folded > 1000,
        "{changed} {found} {folded}"
    );
}
