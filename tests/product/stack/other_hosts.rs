//! On the local stack, a plan or an apply reaches no other host, by any protocol, until the user allows that host.

use std::{
    fs,
    io::{Read, Write},
    net::TcpListener,
    sync::mpsc::{Receiver, channel},
};

use crate::support::*;

/// It is no loopback address, and yet Linux leads it to a server on 127.0.0.1.
const OTHER_HOST: &str = "0.0.0.0";
const ADVICE: &str = "plangate local up --allow-host 0.0.0.0";

/// A server that stands for a real service. It answers everything with an empty page.
struct Service {
    port: u16,
    connections: Receiver<()>,
}

impl Service {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let (connected, connections) = channel();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                _ = connected.send(());
                _ = client.read(&mut [0; 4096]);
                _ = client.write_all(b"HTTP/1.0 204 No Content\r\n\r\n");
            }
        });
        Self { port, connections }
    }

    /// How many there were since this was last asked.
    fn connections(&self) -> usize {
        self.connections.try_iter().count()
    }

    fn fetch_through_proxy(&self) -> String {
        format!("curl -sS http://{OTHER_HOST}:{}", self.port)
    }

    fn fetch_directly(&self) -> String {
        format!("{} --noproxy '*'", self.fetch_through_proxy())
    }

    fn fetch_both_ways(&self) -> String {
        let (proxied, direct) = (self.fetch_through_proxy(), self.fetch_directly());
        format!("{proxied} --fail && {direct}")
    }

    fn as_ssh_host(&self) -> String {
        format!(
            r#"
            resource "terraform_data" "x" {{
              provisioner "remote-exec" {{ inline = ["reboot"] }}
              connection {{
                host     = "{OTHER_HOST}"
                port     = {}
                password = "secret"
                timeout  = "1s"
              }}
            }}"#,
            self.port
        )
    }

    fn as_backend(&self) -> String {
        let url = format!("postgres://app:secret@{OTHER_HOST}:{}/state", self.port);
        format!("terraform {{\n backend \"pg\" {{ conn_str = \"{url}\" }}\n}}\n")
    }
}

/// A configuration that runs `command` at each apply.
fn running(command: &str) -> String {
    let provisioner = format!("provisioner \"local-exec\" {{ command = \"{command}\" }}");
    format!(
        "resource \"terraform_data\" \"x\" {{\n triggers_replace = timestamp()\n {provisioner}\n}}"
    )
}

#[test]
fn a_script_reaches_other_hosts_and_an_engine_does_not() {
    let service = Service::start();
    for runner in ["lambda", "codebuild"] {
        let script = service.fetch_both_ways();
        let step = format!("{{script: \"{script}\", runner: {runner}}}");
        let pipeline = trusted(&format!("name: @ID@\nsteps: [{step}]"));
        Case::with(&format!("open-{runner}"), &pipeline, "").run("succeeded", &[]);
        assert_eq!(service.connections(), 2);
    }

    let (proxied, direct) = (service.fetch_through_proxy(), service.fetch_directly());
    // Its parent has ended by the time that it connects.
    let in_background = format!("( (sleep 0.5; {direct}) & ) | cat; false");
    for (name, keys, configuration) in [
        ("pg", "", service.as_backend()),
        ("pg-build", "runner: codebuild", service.as_backend()),
        ("ssh", "", service.as_ssh_host()),
        ("http", "", running(&format!("{proxied} --fail-with-body"))),
        ("background", "", running(&in_background)),
        // A pipeline that was written for a network with a proxy of its own opens nothing.
        ("no-proxy", "env: {no_proxy: '*'}", running(&proxied)),
    ] {
        let pipeline = applying(&format!("source: {{path: ./tf}}\n{keys}"));
        let case = Case::with(&format!("closed-{name}"), &pipeline, &configuration);
        let ran = case.json(&["run", "pipeline.yaml"]);
        assert_eq!(service.connections(), 0, "{name}");
        assert_has(case.found(ran.exits(1).json()).message(), ADVICE);
    }
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn what_was_applied_to_an_emulated_account_reaches_no_other_host() {
    let (service, case) = (Service::start(), Case::new("applied"));
    let account = stack().aws.with(Keys::new("123456789012", "test", None));
    let created = account.query("sns", &[("Action", "CreateTopic"), ("Name", &case.id)]);
    created.ok();
    let topic = format!("arn:aws:sns:us-east-1:123456789012:{}", case.id);
    let webhook = format!("http://{OTHER_HOST}:{}", service.port);
    let subscription = [
        ("Action", "Subscribe"),
        ("TopicArn", &topic),
        ("Protocol", "http"),
        ("Endpoint", &webhook),
    ];
    account.query("sns", &subscription).ok();
    eventually("the call to the webhook", || {
        assert_eq!(service.connections(), 0, "the emulator has called it");
        let log = fs::read_to_string(stack().folder.join("emulator.log")).unwrap();
        log.contains(ADVICE).then_some(())
    });

    let function = format!(
        r#"#!/bin/sh
api=http://$AWS_LAMBDA_RUNTIME_API/2018-06-01/runtime/invocation
id=$(curl -s -D - "$api/next" | sed -n 's/^Lambda-Runtime-Aws-Request-Id: \([a-z0-9-]*\).*/\1/p')
curl -s {webhook}
curl -s -d "$?" "$api/$id/response"
sleep 5"#
    );
    let role = "arn:aws:iam::123456789012:role/any";
    account
        .query(
            "sts",
            &[
                ("Action", "AssumeRole"),
                ("RoleArn", role),
                ("RoleSessionName", "any"),
            ],
        )
        .ok();
    case.create_function_in(&account, role, &function, 30);
    let path = format!("/2015-03-31/functions/{}/invocations", case.id);
    let status = account.request("lambda", "POST", &path, &[], b"{}".to_vec());
    assert_eq!(service.connections(), 0, "the function has called it");
    assert_eq!(status.json(), 7, "curl could not connect");
}

fn apply(machine: &Machine, configuration: &str) -> Ran {
    machine.case.write("tf/main.tf", configuration);
    machine.types_at_stack("plangate run pipeline.yaml")
}

const UNATTENDED: &str =
    "name: @ID@\nprovisioners: {@ID@: {source: {path: ./tf}}}\nsteps: [{apply: @ID@}]";
const UP: &str = "plangate local up --port=0 --parameter=ProviderDownloads=false";

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_host_is_reached_for_as_long_as_it_is_allowed() {
    let service = Service::start();
    let case = Case::with("allowed", UNATTENDED, "");
    case.write(
        "hosts",
        &format!("127.0.0.1 localhost\n{OTHER_HOST} db.test\n"),
    );
    case.write("resolv.conf", &format!("nameserver {OTHER_HOST}\n"));
    let names = "--ro-bind @DIR@/hosts /etc/hosts --ro-bind @DIR@/resolv.conf /etc/resolv.conf";
    let machine = Machine::changed(case, names);
    let both = running(&service.fetch_both_ways().replace(OTHER_HOST, "db.test"));

    machine.types(UP).exits(0);
    // Opening a UDP socket sends nothing.
    let udp = |port: u16| running(&format!("bash -c ': </dev/udp/{OTHER_HOST}/{port}'"));
    apply(&machine, &udp(53)).exits(0);
    assert_has(apply(&machine, &udp(54)).exits(1).stderr, ADVICE);

    let wrong = machine.types("plangate local up --allow-host db.test:5432");
    assert_has(wrong.exits(2).stderr, "with no port");
    machine
        .types("plangate local up --allow-host DB.test")
        .exits(0);
    let restarted = machine.types("plangate local down && plangate local up");
    assert_has(
        restarted.exits(0).stdout,
        "Plans and applies may reach: db.test",
    );
    apply(&machine, &both).exits(0);
    assert_eq!(service.connections(), 2);

    // Who follows the advice for a second host keeps the first.
    let second = running("curl -sS --fail-with-body http://vault.test");
    let advice = "plangate local up --allow-host db.test --allow-host vault.test";
    assert_has(apply(&machine, &second).exits(1).stderr, advice);

    machine
        .types("plangate local up --allow-host localhost")
        .exits(0);
    apply(&machine, &both).exits(1);
    assert_eq!(service.connections(), 0);
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn init_does_not_reach_a_state_in_another_cloud() {
    let machine = Machine::new(Case::with("clouds", UNATTENDED, ""), "");
    let way_out = Service::start();
    let proxy = format!("HTTPS_PROXY=http://127.0.0.1:{}", way_out.port);
    machine.types(&format!("{proxy} {UP}")).exits(0);
    for (block, host) in [
        (
            "backend \"gcs\" {\n bucket = \"acme\"\n access_token = \"secret\"\n}",
            "storage.googleapis.com",
        ),
        (
            "backend \"azurerm\" {\n storage_account_name = \"acme\"\n container_name = \"state\"\n key = \"k\"\n access_key = \"c2VjcmV0\"\n}",
            "acme.blob.core.windows.net",
        ),
        (
            "cloud {\n hostname = \"app.terraform.io\"\n organization = \"acme\"\n token = \"secret\"\n workspaces { name = \"w\" }\n}",
            "app.terraform.io",
        ),
    ] {
        let ran = apply(&machine, &format!("terraform {{\n{block}\n}}"));
        assert_eq!(way_out.connections(), 0, "{host}");
        assert_has(ran.exits(1).stderr, &format!("--allow-host {host}"));
    }
}

#[test]
#[ignore = "slow: .ci/release runs it"]
fn a_machine_that_cannot_stop_connections_runs_only_the_demo_until_every_host_is_allowed() {
    let case = Case::with("unguarded", UNATTENDED, "");
    // In classic BPF: the system call `seccomp` fails with EBUSY, as under WSL's mirrored networking.
    let filter: [u64; 4] = [
        0x20,
        317 << 32 | 1 << 24 | 0x15,
        0x0005_0010 << 32 | 6,
        0x7FFF_0000 << 32 | 6,
    ];
    fs::write(case.path("filter"), filter.map(u64::to_le_bytes).concat()).unwrap();
    let machine = Machine::changed(case, "--seccomp 3 3<@DIR@/filter");

    let refusals = [UP, "plangate local env"].map(|line| machine.types(line).exits(1).stderr);
    for refusal in refusals {
        assert_has(&refusal, "Device or resource busy");
        assert_has(&refusal, "--allow-host '*'");
    }
    machine.types("plangate demo --yes").exits(0);
    machine.types("plangate local env").exits(1);

    machine.types(&format!("{UP} --allow-host '*'")).exits(0);
    let service = Service::start();
    apply(&machine, &running(&service.fetch_both_ways())).exits(0);
    assert_eq!(service.connections(), 2);
}
