//! The stack as an OIDC issuer, with a real Vault and the real providers.

use std::{collections::BTreeSet, path::PathBuf, process::Command, time::Duration};

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

const GCP: &str = "gcp: {provider: projects/1/locations/global/workloadIdentityPools/pool/providers/plangate, plan: reader@example.com, apply: writer@example.com}";

const READER: &str = "22222222-2222-2222-2222-222222222222";

const WRITER: &str = "33333333-3333-3333-3333-333333333333";

const ROOT_TOKEN: &str = "root-of-the-test";

fn azure(plan: &str, apply: &str) -> String {
    let (tenant, subscription) = (
        "11111111-1111-1111-1111-111111111111",
        "44444444-4444-4444-4444-444444444444",
    );
    format!(
        "azure: {{tenant: {tenant}, subscription: {subscription}, plan: {plan}, apply: {apply}}}"
    )
}

fn get(url: &str) -> (u16, Value) {
    Aws::new(url, Keys(None)).api("GET", "", &[], Value::Null)
}

fn published_keys(case: &Case) -> Value {
    let issuer = case.stack().output("Issuer");
    let discovery = eventually("the issuer's documents", || {
        let (status, document) = get(&format!("{issuer}/.well-known/openid-configuration"));
        (status == 200).then_some(document)
    });
    assert_eq!(discovery["issuer"], issuer);
    get(text(&discovery["jwks_uri"])).1["keys"].clone()
}

/// Its claims and its `kid`, once it is seen to be signed with a key that is published.
fn verified(case: &Case, token: &str) -> Value {
    let bytes = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
    let parts: Vec<&str> = token.split('.').collect();
    let [header, mut claims] =
        [0, 1].map(|index| serde_json::from_slice::<Value>(&bytes(parts[index])).unwrap());
    let keys = published_keys(case);
    let key = items(&keys)
        .iter()
        .find(|key| key["kid"] == header["kid"])
        .unwrap();
    let key = RsaPublicKeyComponents {
        n: bytes(text(&key["n"])),
        e: bytes(text(&key["e"])),
    };
    let signed = parts[..2].join(".");
    key.verify(
        &RSA_PKCS1_2048_8192_SHA256,
        signed.as_bytes(),
        &bytes(parts[2]),
    )
    .unwrap();
    assert_eq!(claims["iss"], case.stack().output("Issuer"));
    claims["kid"] = header["kid"].clone();
    claims
}

/// The folder that holds the real provider, as a mirror.
fn mirror_of(name: &str) -> PathBuf {
    let version = match name {
        "google" => "7.33.0",
        "azurerm" => "4.74.0",
        _ => "5.9.0",
    };
    install(&format!("terraform-provider-{name}"), version).join("plugins")
}

fn push_provider(case: &Case, name: &str) {
    case.json(&[
        "toolchain",
        "push",
        "--mirror",
        mirror_of(name).to_str().unwrap(),
    ])
    .exits(0);
}

/// Copies the trust set-up for `service`, and initialises it. Returns a way to run the bare engine there.
fn example<'a>(case: &'a Case, service: &str, provider: &str) -> impl Fn(&[&str]) -> Ran + use<'a> {
    case.copy_example_to(&format!("federation/{service}"), "trust");
    let engine = install("terraform", "1.15.5").join("bin/terraform");
    let run = move |arguments: &[&str]| {
        let mut command = Command::new(&engine);
        command
            .env_clear()
            .env("CHECKPOINT_DISABLE", "1")
            .env("VAULT_TOKEN", ROOT_TOKEN);
        command
            .env("HOME", case.path("trust"))
            .current_dir(case.path("trust"))
            .args(arguments);
        case.finish(command).exits(0)
    };
    run(&[
        "init",
        &format!("-plugin-dir={}", mirror_of(provider).display()),
    ]);
    run(&["fmt", "-check"]);
    let verdict = run(&["validate", "-json"]).json();
    assert_eq!(verdict["diagnostics"], json!([]));
    run
}

#[test]
fn a_token_names_its_job_is_renewed_and_is_the_applys_only_past_the_gate() {
    let pipeline = r#"
name: @ID@
team: trusted
provisioners:
  @ID@:
    source: {path: ./tf}
    federation: {FEDERATION}
    hooks:
      before_plan: |
        cp "$PLANGATE_GCP_TOKEN_FILE" @DIR@/plan
        cp "$GOOGLE_APPLICATION_CREDENTIALS" @DIR@/google
        echo "my token is $(cat "$PLANGATE_GCP_TOKEN_FILE")"
        curl -s -o /dev/null -w '%{http_code}' "$ARM_OIDC_REQUEST_URL" > @DIR@/stranger
      before_apply: |
        ask() { curl -sf -H "Authorization: Bearer $ARM_OIDC_REQUEST_TOKEN" "$ARM_OIDC_REQUEST_URL" | jq -j .value; }
        ask > @DIR@/first
        while [ "$(ask)" = "$(cat @DIR@/first)" ]; do sleep 1; done
        ask | tee @DIR@/renewed
"#;
    let pipeline = pipeline.replace("FEDERATION", &format!("{GCP}, {}", azure(READER, WRITER)));
    let case = Case::with("token", &pipeline, RECORDER);
    let claims_in = |file: &str| verified(&case, &case.read(file));
    let subject = |phase: &str| case.fill(&format!("team:trusted:provisioner:@ID@:phase:{phase}"));

    case.run("succeeded", &["--preview"]);
    let of_preview = claims_in("plan");
    assert_eq!(
        (text(&of_preview["sub"]), &of_preview["preview"]),
        (&*subject("plan"), &json!(true))
    );
    assert_has(case.read("google"), "reader@example.com");
    assert_eq!(case.read("stranger"), "401");

    let run = case.run("awaiting_approval", &[]);
    let of_plan = claims_in("plan");
    let named = ["sub", "team", "provisioner", "phase", "run"].map(|claim| text(&of_plan[claim]));
    assert_eq!(
        named,
        [&subject("plan"), "trusted", &case.id, "plan", &run.id]
    );
    assert_has(text(&of_plan["aud"]), "//iam.googleapis.com/projects/1/");

    let logs = run.approve().ends("succeeded").logs();
    let [first, renewed] = ["first", "renewed"].map(claims_in);
    assert_eq!([&first["sub"], &renewed["sub"]], [&subject("apply"); 2]);
    assert_eq!(renewed["aud"], "api://AzureADTokenExchange");
    assert!(renewed["exp"].as_u64() > first["exp"].as_u64());
    assert_has(&logs, "my token is");
    for file in ["plan", "renewed"] {
        assert!(
            !logs.contains(case.read(file).rsplit('.').next().unwrap()),
            "{logs}"
        );
    }
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn only_the_two_documents_are_served_and_a_pipeline_with_no_team_gets_no_token() {
    let keys = format!("source: {{path: ./tf}}\nfederation: {{{GCP}}}");
    let case = Case::with(
        "teamless",
        &applying(&keys).replace("team: trusted\n", ""),
        RECORDER,
    );
    assert_eq!(items(&published_keys(&case)).len(), 2);
    assert_eq!(
        get(&format!("{}/published.json", stack().output("Issuer"))).0,
        403
    );
    assert_has(case.plangate(&["doctor"]).stdout, "ok     issuer: ");
    assert_has(
        case.run("failed", &[]).message(),
        "only for a pipeline of one of the project's teams",
    );
}

#[test]
fn a_jobs_role_can_neither_sign_a_token_nor_publish_a_key() {
    let pipeline = "name: @ID@\nteam: trusted\nsteps: [{role: ROLE, script: 'cp \"${AWS_CONFIG_FILE%.config}.json\" @DIR@/keys'}]";
    let case = Case::new("forger");
    let role = stack().role_that_may(&case.id, json!("*"));
    case.write("pipeline.yaml", &pipeline.replace("ROLE", &role));
    case.run("succeeded", &[]);
    let job = stack().aws.with(Keys::of_process(&case.read("keys")));

    let settings = stack().aws.variables_of("plangate-broker");
    for key in ["PLANGATE_ISSUER_KEY_A", "PLANGATE_ISSUER_KEY_B"] {
        let request = json!({"KeyId": settings[key], "Message": "eA==", "SigningAlgorithm": "RSASSA_PKCS1_V1_5_SHA_256"});
        stack().aws.call("TrentService.Sign", request.clone());
        assert!(job.try_call("TrentService.Sign", request).is_denied());
    }
    let bucket = text(&settings["PLANGATE_ISSUER_BUCKET"]);
    assert!(
        job.s3("PUT", bucket, ".well-known/more.json", Vec::new())
            .is_denied()
    );
}

/// A real provider makes one resource, outwaits its first identity token, and makes another.
fn outlasts_its_token(
    cloud: &str,
    provider: &str,
    federation: &str,
    configuration: &str,
) -> (Case, Server) {
    let case = Case::new(cloud);
    let subject = case.fill("team:trusted:provisioner:@ID@");
    let clouds = Server::start(
        "clouds.py",
        &[&case.path(""), &stack().output("Issuer"), &subject],
    );
    let proxy = &clouds.host;
    let keys = format!(
        "source: {{path: ./tf}}\nfederation: {{{federation}}}\n\
         env: {{HTTPS_PROXY: 'http://{proxy}', SSL_CERT_FILE: @DIR@/ca.pem, GCE_METADATA_HOST: '{proxy}'}}"
    );
    case.write("pipeline.yaml", &applying(&keys));
    case.write("tf/main.tf", configuration);
    case.write(
        "tf/pause.tf",
        "resource \"terraform_data\" \"pause\" {\n input = local.first\n provisioner \"local-exec\" { command = \"sleep 45\" }\n}",
    );
    push_provider(&case, provider);
    case.run("succeeded", &[]);

    let calls = case.read("calls");
    let rest_of = |start: &str| {
        let start = format!("{cloud} {start} ");
        let found = calls.lines().filter_map(|line| line.strip_prefix(&start));
        found.collect::<BTreeSet<_>>()
    };
    assert_eq!(
        Vec::from_iter(rest_of("create writer")),
        ["first", "second"]
    );
    assert!(rest_of("token writer").len() > 1, "{calls}");
    case.run("succeeded", &["--preview"]);
    let later = case.read("calls").split_off(calls.len());
    assert!(
        later.contains("token reader") && !later.contains("writer"),
        "{later}"
    );
    (case, clouds)
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_google_provider_signs_in_and_takes_up_a_renewed_token() {
    let configuration = r#"
        provider "google" { project = "example" }
        resource "google_pubsub_topic" "first" { name = "first" }
        locals { first = google_pubsub_topic.first.id }
        resource "google_pubsub_topic" "second" {
          name       = "second"
          depends_on = [terraform_data.pause]
        }
    "#;
    let (case, _clouds) = outlasts_its_token("gcp", "google", GCP, configuration);
    drop(example(&case, "gcp", "google"));
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn the_azurerm_provider_signs_in_takes_up_a_renewed_token_and_a_plan_cannot_be_the_apply() {
    let configuration = r#"
        provider "azurerm" {
          features {}
          resource_provider_registrations = "none"
        }
        resource "azurerm_resource_group" "first" {
          name     = "first"
          location = "westeurope"
        }
        locals { first = azurerm_resource_group.first.id }
        resource "azurerm_resource_group" "second" {
          name       = "second"
          location   = "westeurope"
          depends_on = [terraform_data.pause]
        }
    "#;
    let (case, _clouds) =
        outlasts_its_token("azure", "azurerm", &azure(READER, WRITER), configuration);
    let swapped = case
        .read("pipeline.yaml")
        .replace(&azure(READER, WRITER), &azure(WRITER, READER));
    case.write("pipeline.yaml", &swapped);
    assert_has(
        case.run("failed", &["--preview"]).message(),
        "writer does not trust",
    );
    drop(example(&case, "azure", "azurerm"));
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_real_vault_lets_each_phase_do_its_own_while_the_issuers_key_is_rotated() {
    let configuration = r#"
        resource "terraform_data" "pause" {
          provisioner "local-exec" {
            command = <<-END
              echo "$VAULT_TOKEN" | tee @DIR@/session
              until [ -e @DIR@/go ]; do cp "$PLANGATE_VAULT_TOKEN_FILE" @DIR@/new; mv @DIR@/new @DIR@/token; sleep 0.5; done
            END
          }
        }
        resource "vault_kv_secret_v2" "made" {
          mount      = "secret"
          name       = "@ID@/made"
          data_json  = jsonencode({ by = "the apply" })
          depends_on = [terraform_data.pause]
        }
    "#;
    let case =
        Case::with("vault", "", configuration).on_own_stack(&["--parameter=IssuerTokenSeconds=20"]);
    let server = Server::start(
        "vault.py",
        &[&install("vault", "2.0.1"), &case.path(""), &ROOT_TOKEN],
    );
    let address = format!("http://{}", server.host);
    let vault = |token: &str, method: &str, path: &str, body: Value| {
        Aws::new(&address, Keys(None)).api(
            method,
            &case.fill(path),
            &[("x-vault-token", token)],
            body,
        )
    };
    let write_pipeline = |plan: &str, apply: &str| {
        let federation = json!({"vault": {"address": address, "plan": plan, "apply": apply}});
        let hook = "curl -s -o /dev/null -w '%{http_code}' -H \"X-Vault-Token: $VAULT_TOKEN\" -d '{\"data\": {}}' $VAULT_ADDR/v1/secret/data/@ID@/early > @DIR@/write-by-plan";
        let keys = json!({"source": {"path": "./tf"}, "federation": federation, "hooks": {"before_plan": hook}});
        case.write(
            "pipeline.yaml",
            &json!({"name": "@ID@", "provisioners": {"@ID@": keys}}).to_string(),
        );
    };
    push_provider(&case, "vault");
    write_pipeline("@ID@-plan", "@ID@-apply");
    assert_has(
        case.run("failed", &[]).message(),
        "this deployment issues no tokens",
    );

    let use_keys = |keys: &str| {
        case.stack()
            .local(&["up", &format!("--parameter=IssuerKeys={keys}")])
    };
    use_keys("a");
    let old_key = published_keys(&case)[0]["kid"].clone();
    let issuer = case.stack().output("Issuer");
    let variables = json!({"issuer": issuer, "address": address, "team": "", "provisioner_id": case.id, "token_seconds": 15});
    case.write("trust/terraform.tfvars.json", &variables.to_string());
    example(&case, "vault", "vault")(&["apply", "-auto-approve"]);

    write_pipeline("@ID@-apply", "@ID@-plan");
    let refused = case.run("failed", &[]);
    assert_eq!(refused.code(), "role_unavailable");
    assert_has(refused.message(), "subject");
    write_pipeline("@ID@-plan", "@ID@-apply");
    let run = case.run("awaiting_approval", &[]);
    assert_eq!(case.read("write-by-plan"), "403");

    run.approve();
    case.await_file("token", ".");
    let logs_in_with = |token: &str| {
        let login = json!({"role": case.fill("@ID@-apply"), "jwt": token});
        assert_eq!(vault("", "POST", "/v1/auth/jwt/login", login).0, 200);
    };
    let of_old_key = case.read("token");
    assert_eq!(verified(&case, &of_old_key)["kid"], old_key);
    logs_in_with(&of_old_key);
    use_keys("b,a");
    eventually("a token of the new key", || {
        (verified(&case, &case.read("token"))["kid"] != old_key).then_some(())
    });
    use_keys("b");
    // Longer than either kind of token lives unless it is renewed.
    std::thread::sleep(Duration::from_secs(22));
    logs_in_with(&case.read("token"));
    assert_eq!(verified(&case, &of_old_key)["kid"], old_key);

    case.write("go", "");
    let logs = run.ends("succeeded").logs();
    let made = vault(ROOT_TOKEN, "GET", "/v1/secret/data/@ID@/made", Value::Null).1;
    assert_eq!(made["data"]["data"]["by"], "the apply");
    let session = case.read("session");
    assert!(!logs.contains(session.trim()), "{logs}");
    assert_eq!(
        vault(
            session.trim(),
            "GET",
            "/v1/auth/token/lookup-self",
            Value::Null
        )
        .0,
        403
    );
    assert_eq!(
        case.run("succeeded", &["--preview"]).view["plans"][0]["has_changes"],
        false
    );
}
