use std::collections::BTreeMap;

use plangate_base::Secret;
use plangate_functions::ports::Session;
use plangate_run::records::publication::Parameter;

use super::{Subject, conforms, refusal};

async fn keys(Subject { ports, key, .. }: Subject) {
    let context = |run: &str| BTreeMap::from([("run", run.to_owned())]);
    assert_eq!(ports.kms.state(&key).await.unwrap(), "Enabled");
    let made = ports.kms.generate(&key, &context("one")).await.unwrap();
    let again = ports.kms.generate(&key, &context("one")).await.unwrap();
    assert_ne!(made.plaintext, again.plaintext);
    // 32 bytes in Base64.
    assert_eq!(made.plaintext.len(), 44);
    let open = async |run| ports.kms.decrypt(&key, &made.wrapped, &context(run)).await;
    assert_eq!(open("one").await.unwrap(), made.plaintext);
    assert_eq!(refusal(open("two").await), "InvalidCiphertextException");
}

async fn sessions_and_secrets(
    Subject {
        ports, id, role, ..
    }: Subject,
) {
    let session = |role: String| Session {
        role,
        name: "checker".to_owned(),
        seconds: Some(900),
        ..Session::default()
    };
    assert_eq!(
        refusal(ports.roles.assume(session(format!("{role}-not"))).await),
        "AccessDenied"
    );
    let mut credentials = ports.roles.assume(session(role)).await.unwrap();
    let left = credentials.expires.0.duration_since((ports.clock)().0);
    assert!((600..=900).contains(&left.as_secs()), "{left}");
    let arn = format!("arn:aws:sts::000000000000:assumed-role/{id}/checker");
    assert_eq!(ports.roles.identify(&credentials).await.unwrap(), Some(arn));
    credentials.access_key_id = "ASIANOBODYHASTHISKEY".to_owned();
    assert_eq!(ports.roles.identify(&credentials).await.unwrap(), None);

    assert_eq!(
        refusal(ports.secrets.get(&id).await),
        "ResourceNotFoundException"
    );
    for value in ["first", "é\nsecond"] {
        ports.secrets.put(&id, &Secret::new(value)).await.unwrap();
        assert_eq!(
            ports.secrets.get(&id).await.unwrap().unwrap().expose(),
            value
        );
    }
}

async fn parameters(Subject { ports, id, .. }: Subject) {
    let (store, path) = (&ports.parameters, format!("/{id}"));
    let name = |name: &str| format!("{path}/{name}");
    let parameter = |value: &str, secure| Parameter {
        value: value.to_owned(),
        secure,
    };
    assert_eq!(store.get(&name("plain")).await.unwrap(), None);
    assert!(store.history(&name("plain")).await.unwrap().is_empty());
    for (last, value) in [
        ("plain", "1"),
        ("plain", "2"),
        ("secret", "3"),
        ("deeper/one", "4"),
    ] {
        store
            .put(&name(last), &parameter(value, last == "secret"))
            .await
            .unwrap();
    }
    assert_eq!(store.get(&name("secret")).await.unwrap().unwrap(), "3");
    assert_eq!(
        store.history(&name("plain")).await.unwrap(),
        [(1, "1".to_owned()), (2, "2".to_owned())].into()
    );
    let mut expected = BTreeMap::from([
        (name("plain"), parameter("2", false)),
        (name("secret"), parameter("3", true)),
    ]);
    assert_eq!(store.under(&path).await.unwrap(), expected);
    store
        .delete(&[name("secret"), name("never")])
        .await
        .unwrap();
    expected.remove(&name("secret"));
    assert_eq!(store.under(&path).await.unwrap(), expected);
}

#[test]
fn a_data_key_opens_only_under_its_context() {
    conforms(keys);
}

#[test]
fn a_session_names_its_holder_and_a_secret_has_its_last_value() {
    conforms(sessions_and_secrets);
}

#[test]
fn parameters_have_versions_and_are_listed_one_level_deep() {
    conforms(parameters);
}
