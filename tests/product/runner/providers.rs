//! Private registries, network mirrors and lock files.

use std::fs;

use serde_json::json;

use crate::support::*;

/// Publishes the null provider as a zip of this version. Returns its URL and its checksum.
fn package(case: &Case, version: &str) -> (String, String) {
    let (folder, path) = (
        case.path(version),
        case.fill(&format!("public/@ID@-{version}.zip")),
    );
    fs::create_dir(&folder).unwrap();
    fs::copy(
        provider("null"),
        folder.join(format!("terraform-provider-null_v{version}")),
    )
    .unwrap();
    zip(&folder, &hosts().folder.join(&path));
    (hosts().url(&path), checksum(&hosts().folder.join(path)))
}

fn requiring(source: &str) -> String {
    format!(
        "terraform {{\n required_providers {{\n  null = {{ source = \"{source}\" }}\n }}\n}}\nresource \"null_resource\" \"x\" {{}}\n"
    )
}

fn sign_in() {
    stack().amend(
        json!({"registries": {&hosts().server.host: {"token": "<+secrets.getValue('hosts')>"}}}),
    );
}

#[test]
fn a_private_registry_gives_modules_and_providers_to_a_team_that_is_granted_its_token() {
    let case = Case::with("registry", &applying("source: {path: ./tf}"), "");
    let (host, (url, sha256)) = (&hosts().server.host, package(&case, "1.0.0"));
    let put = |path: &str, content: String| hosts().put(&case.fill(path), case.fill(&content));
    put("registry/providers/@ID@/null/versions", json!({"versions": [{"version": "1.0.0", "protocols": ["5.0"], "platforms": [{"os": "linux", "arch": "amd64"}]}]}).to_string());
    let (key_id, key) = sign(
        &case,
        &put("public/@ID@.sums", format!("{sha256}  null.zip\n")),
    );
    let download = json!({
        "protocols": ["5.0"], "os": "linux", "arch": "amd64", "filename": "null.zip", "download_url": url, "shasum": sha256,
        "shasums_url": hosts().url("public/@ID@.sums"), "shasums_signature_url": hosts().url("public/@ID@.sums.sig"),
        "signing_keys": {"gpg_public_keys": [{"key_id": key_id, "ascii_armor": key}]},
    });
    put(
        "registry/providers/@ID@/null/1.0.0/download/linux/amd64",
        download.to_string(),
    );
    case.write(
        "module/main.tf",
        r#"output "text" { value = "from the registry" }"#,
    );
    zip(
        &case.path("module"),
        &hosts().folder.join(case.fill("public/@ID@-module.zip")),
    );
    put(
        "registry/modules/@ID@/greeting/null/versions",
        json!({"modules": [{"versions": [{"version": "2.0.0"}]}]}).to_string(),
    );
    put(
        "registry/modules/@ID@/greeting/null/2.0.0/download",
        hosts().url("public/@ID@-module.zip"),
    );
    case.write("tf/module.tf", &format!("module \"m\" {{ source = \"{host}/@ID@/greeting/null\" }}\noutput \"text\" {{ value = module.m.text }}"));
    case.write("tf/main.tf", &requiring(&format!("{host}/@ID@/null")));
    sign_in();

    let run = case.run("succeeded", &[]);
    assert_eq!(case.outputs()["text"], "from the registry");
    assert!(!run.logs().contains(HOSTS_TOKEN));
    assert_eq!(
        hosts().requests(&case.fill("@ID@-1.0.0.zip")),
        1,
        "the apply took the provider from the bucket"
    );
    case.write(
        "pipeline.yaml",
        &case.read("pipeline.yaml").replace("trusted", "web"),
    );
    assert_has(case.run("failed", &[]).message(), "401");
}

#[test]
fn a_network_mirror_serves_the_version_of_a_committed_lock_file_and_no_other_bytes() {
    let case = Case::with(
        "mirror",
        &applying("source: {path: ./tf}"),
        &requiring("mirrored.example.com/acme/null"),
    );
    let folder = "private/mirror/mirrored.example.com/acme/null";
    let (url, sha256) = package(&case, "1.0.0");
    hosts().put(
        &format!("{folder}/index.json"),
        json!({"versions": {"1.0.0": {}, "2.0.0": {}}}).to_string(),
    );
    hosts().put(
        &format!("{folder}/1.0.0.json"),
        json!({"archives": {"linux_amd64": {"url": url}}}).to_string(),
    );
    sign_in();
    stack().amend(
        json!({"registries": {"mirrored.example.com": {"mirror": hosts().url("private/mirror")}}}),
    );
    let lock = |sha256: &str| {
        case.write("tf/.terraform.lock.hcl", &format!("provider \"mirrored.example.com/acme/null\" {{\n version = \"1.0.0\"\n hashes = [\"zh:{sha256}\"]\n}}\n"));
    };

    lock(&"0".repeat(64));
    assert_has(case.run("failed", &[]).message(), "dependency lock file");
    lock(&sha256);
    case.run("succeeded", &[]);
    assert_eq!(hosts().requests("acme/null/2.0.0.json"), 0);
}

#[test]
fn a_toolchains_provider_is_held_to_the_lock_file() {
    let case = Case::with(
        "locked",
        &applying("source: {path: ./tf}"),
        &requiring("hashicorp/null"),
    );
    let provider = provider("null");
    let version = provider
        .file_name()
        .unwrap()
        .to_str()
        .unwrap()
        .rsplit("_v")
        .next()
        .unwrap();
    let wrong = format!(
        "provider \"registry.opentofu.org/hashicorp/null\" {{\n version = \"{version}\"\n hashes = [\"h1:{}=\"]\n}}\n",
        "A".repeat(43)
    );
    case.write("tf/.terraform.lock.hcl", &wrong);
    assert_has(case.run("failed", &[]).message(), "checksums");
}
