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

#[test]
fn by_default_a_pushed_provider_needs_no_registry_and_is_downloaded_only_where_it_does_not_suit() {
    leave_at_default(&["ProviderDownloads"]);
    let case = Case::with("pushed", &applying("source: {path: ./tf}"), "");
    let push = |source: &str, version: &str| {
        let folder = case.path(&case.fill(&format!("mirror/{source}/{version}/linux_amd64")));
        fs::create_dir_all(&folder).unwrap();
        fs::copy(provider("null"), folder.join("terraform-provider-null")).unwrap();
        case.json(&["toolchain", "push", "--mirror", "mirror"])
            .exits(0);
    };
    // Nothing listens there. Only a remote module names the provider, so the first `init` lacks it.
    let in_house = "127.0.0.1:1/acme/null";
    push(in_house, "1.0.0");
    case.write("module/main.tf", &requiring(in_house));
    let archive = case.fill("public/@ID@-module.zip");
    zip(&case.path("module"), &hosts().folder.join(&archive));
    let url = hosts().url(&archive);
    case.write(
        "tf/module.tf",
        &format!("module \"m\" {{ source = \"{url}\" }}"),
    );
    case.run("succeeded", &[]);

    let source = "mirrored.example.org/@ID@/null";
    let folder = case.fill(&format!("private/mirror/{source}"));
    let versions = json!({"versions": {"1.0.0": {}, "2.0.0": {}}});
    hosts().put(&format!("{folder}/index.json"), versions.to_string());
    sign_in();
    stack().amend(
        json!({"registries": {"mirrored.example.org": {"mirror": hosts().url("private/mirror")}}}),
    );
    push(source, "1.0.0");
    let of_a_mac = "A".repeat(43);
    // The toolchain has another build of the first, whose checksum fails, and lacks the second.
    for (version, name) in [("1.0.0", "first"), ("2.0.0", "second")] {
        let (url, sha256) = package(&case, version);
        let archives = json!({"archives": {"linux_amd64": {"url": url}}});
        hosts().put(&format!("{folder}/{version}.json"), archives.to_string());
        let configuration = requiring(source).replace("\"x\"", name);
        case.write("tf/main.tf", &configuration);
        let lock = format!(
            "provider \"{source}\" {{\n version = \"{version}\"\n hashes = [\"h1:{of_a_mac}=\", \"zh:{sha256}\"]\n}}\n"
        );
        case.write("tf/.terraform.lock.hcl", &lock);
        let run = case.run("succeeded", &[]);
        assert_has(
            run.logs(),
            "does not suit the configuration or its lock file, so it is downloaded",
        );
        assert_has(case.state().to_string(), name);
    }
}

#[test]
fn providers_start_without_tls_unless_env_turns_it_back_on() {
    for (more, has_tls) in [("", false), ("TF_DISABLE_PLUGIN_TLS: ''", true)] {
        let keys = format!(
            "source: {{path: ./tf}}\nenv: {{TF_LOG: debug, TF_LOG_PATH: '@DIR@/log', {more}}}"
        );
        let case = Case::with(
            &format!("tls-{has_tls}"),
            &applying(&keys),
            &requiring("hashicorp/null"),
        );
        case.run("succeeded", &[]);
        let log = case.read("log");
        assert_has(&log, "starting plugin");
        assert_eq!(log.contains("automatic mTLS"), has_tls);
    }
}
