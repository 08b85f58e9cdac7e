use crate::support::*;

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_plan_of_fifty_megabytes_is_applied() {
    let configuration = r#"
        variable "value" {}
        resource "terraform_data" "part" {
          count            = 50
          triggers_replace = file("parts/${count.index}")
        }
        output "last" { value = sha256(terraform_data.part[49].triggers_replace) }
    "#;
    let case = Case::with("large", PIPELINE, configuration);
    let mut part = String::new();
    for index in 0..50 {
        let mut bytes = vec![0u8; 1 << 20];
        rand::fill(&mut bytes[..]);
        part = bytes
            .into_iter()
            .map(|byte| char::from(b'A' + byte % 58))
            .collect();
        case.write(&format!("tf/parts/{index}"), &part);
    }
    let run = case.run("awaiting_approval", &[]);
    assert!(stack().object(&run.plan_object()).len() > 50 << 20);
    assert_eq!(
        items(&run.show()["plans"][0]["summary"]["resources"]).len(),
        50
    );
    run.approve().reaches("succeeded");
    assert_eq!(
        case.outputs()["last"],
        plangate_base::Digest::of(part).hex()
    );
}
