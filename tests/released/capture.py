"""Records what one release stores and offers, for the tests of every later one.

Usage: capture.py EXECUTABLE CHECKOUT OUT. CHECKOUT is that release's source, and PLANGATE_HOME is wiped. It needs the
Python of the local stack.
"""

import base64
import functools
import hashlib
import hmac
import json
import re
import subprocess
import sys
import tempfile
import threading
import urllib.request
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

from samtranslator.yaml_helper import yaml_parse
from stack import SCENARIO, Stack, eventually

PROGRAM, CHECKOUT, OUT = (Path(argument).absolute() for argument in sys.argv[1:])
TOKEN = "not-a-secret"
OTHERS = {
    "reader": """
triggers: {outputs: run}
provisioners: {reader: {source: {path: ./tf}, vars: {value: <+provisioner.@ID@.value>}}}
""",
    "reviewed": """
triggers: {pull_request: preview, push: run}
provisioners: {reviewed: {source: {git: infra, connector: github, branch: main}}}
""",
    "killed": """
provisioners: {killed: {source: {path: ./slow}}}
steps: [{apply: killed}]
on_failure: [{rollback: killed}]
""",
    "drifting": "provisioners: {drifting: {source: {path: ./drifting}}}\nsteps: [{apply: drifting}]",
    "older": "provisioners: {older: {source: {path: ./slow}, engine: opentofu@1.9.1}}",
    "pooled": "steps: [{script: 'true', runner: hosts}]",
    "built": "steps: [{script: 'true', runner: codebuild}, {policy: [releases], input: {}}]",
    "deployed": "steps: [{deploy: {state_machine: 'arn:aws:states:us-east-1:000000000000:stateMachine:target'}}]",
}
SLOW = 'resource "terraform_data" "slow" {\n  provisioner "local-exec" { command = "sleep 600" }\n}\n'
# The file is in the job's folder, so the next job finds it gone.
DRIFTING = 'resource "local_file" "gone" {\n  filename = "gone"\n  content = ""\n}\n'


def save(name, value):
    (OUT / name).parent.mkdir(parents=True, exist_ok=True)
    lines = value.items() if isinstance(value, dict) else [(None, one) for one in value]
    body = ",\n".join(
        ("" if key is None else f"{json.dumps(key)}: ") + json.dumps(one, separators=(",", ":")) for key, one in lines
    )
    (OUT / name).write_text(f"{{\n{body}\n}}\n" if isinstance(value, dict) else f"[\n{body}\n]\n")


def paths(value, at=""):
    """Each key's path with the JSON type of its value. All items of a list share one path."""
    if isinstance(value, dict):
        return {f"{at}: object"}.union(*(paths(inner, f"{at}.{key}") for key, inner in value.items()))
    if isinstance(value, list):
        return {f"{at}: list"}.union(*(paths(inner, f"{at}[]") for inner in value))
    kinds = {bool: "boolean", str: "string", type(None): "null"}
    return {f"{at}: {kinds.get(type(value), 'number')}"}


def without_prose(value):
    if isinstance(value, list):
        return [without_prose(inner) for inner in value]
    if not isinstance(value, dict):
        return value
    prose = ("description", "summary", "title", "version", "Description")
    kept = {key: inner for key, inner in value.items() if key not in prose or not isinstance(inner, str)}
    return {key: without_prose(inner) for key, inner in kept.items()}


def describe(stack):
    reference = subprocess.check_output([PROGRAM, "reference"], text=True)
    commands = {}
    for entry in reference.split("\n- ")[1:]:
        usage, *options = re.findall(r"^(?:\*\*|  - )`([^`]+)`", entry, re.MULTILINE)
        commands[usage] = options
    save("offered/commands.json", commands)
    save("offered/openapi.json", without_prose(stack.plangate("openapi")))
    save("offered/pipeline.schema.json", without_prose(stack.plangate("schema")))
    for name in ("template", "roles"):
        template = yaml_parse((CHECKOUT / f"infra/{name}.yaml").read_text())
        parameters, outputs = without_prose(template["Parameters"]), sorted(template["Outputs"])
        save(f"offered/{name}.json", {"Parameters": parameters, "Outputs": outputs})


def run_commands(stack):
    printed, run = [], ""
    for line in json.loads((SCENARIO / "commands.json").read_text()):
        answer = stack.plangate(line.replace("@RUN@", run), may_fail=True)
        run = answer["id"] if isinstance(answer, dict) and "steps" in answer else run
        # What a decision or a cancellation prints is a run that is still moving.
        moving = line.split()[0] in ("approve", "reject", "cancel")
        printed.append({"command": line, "keys": sorted(paths(dict.fromkeys(answer) if moving else answer))})
    save("offered/json.json", printed)


def listen(stack):
    """Returns a function that gives the events so far."""
    sqs, bus, received = stack.client("sqs"), stack.client("events"), []
    statement = {"Effect": "Allow", "Principal": "*", "Action": "sqs:SendMessage", "Resource": "*"}
    queue = sqs.create_queue(QueueName="all", Attributes={"Policy": json.dumps({"Statement": [statement]})})
    bus.put_rule(Name="all", EventPattern='{"source": ["plangate"]}')
    bus.put_targets(Rule="all", Targets=[{"Id": "all", "Arn": "arn:aws:sqs:us-east-1:000000000000:all"}])

    def events():
        while page := sqs.receive_message(QueueUrl=queue["QueueUrl"], VisibilityTimeout=9999).get("Messages"):
            received.extend(json.loads(message["Body"]) for message in page)
        return received

    return events


def keys_by_type(events):
    keys = {}
    for event in events:
        keys.setdefault(event["detail-type"], set()).update(paths(event["detail"]))
    return {kind: sorted(found) for kind, found in sorted(keys.items())}


def send_webhook(stack, event, body):
    text = json.dumps(body | {"repository": {"full_name": "acme/infra", "default_branch": "main"}}).encode()
    signature = hmac.new(TOKEN.encode(), text, hashlib.sha256).hexdigest()
    headers = {"x-github-event": event, "x-hub-signature-256": f"sha256={signature}"}
    url = f"{stack.environment['PLANGATE_URL']}/hooks/github"
    assert b"queued" in urllib.request.urlopen(urllib.request.Request(url, text, headers)).read()


def review(stack):
    """Takes a pull request and a push through the stand-in for GitHub."""
    repository = stack.folder / "forge/acme/infra"
    git = ["git", "-c", "user.name=plangate", "-c", "user.email=tests@example.com", "-C", repository]
    for switch, text in (("init -b main", ""), ("switch -c change", 'resource "terraform_data" "new" {}\n')):
        stack.write("forge/acme/infra/main.tf", text)
        for line in (switch, "add .", "commit -m change"):
            subprocess.run([*git, *line.split()], check=True, capture_output=True)
    command = [sys.executable, "-B", CHECKOUT / "tests/servers/forge.py", stack.folder / "forge", TOKEN]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as forge:
        host = f"127.0.0.1:{forge.stdout.readline().strip()}"
        stack.write("project.yaml", (SCENARIO / "project.yaml").read_text().replace(":9/a", host[9:] + "/a"))
        stack.plangate("configure project.yaml")
        pull = urllib.request.Request(f"http://{host}/_test/acme/infra/1", b'{"branch": "change"}', method="PUT")
        urllib.request.urlopen(pull)
        send_webhook(stack, "pull_request", {"action": "opened", "number": 1})
        eventually("the preview", lambda: b"success" in urllib.request.urlopen(pull).read())
        commit = subprocess.check_output([*git, "rev-parse", "main"], text=True).strip()
        push = {"ref": "refs/heads/main", "after": commit, "commits": [], "sender": {"login": "author"}}
        send_webhook(stack, "push", push)


def fetch_engine(stack):
    """Has the stack keep an engine's checksum. The archive is no engine, so the run fails after that."""
    archive, name = "#!/bin/sh\nexit 1\n", "mirror/v1.9.1/tofu_1.9.1"
    stack.write(f"{name}_linux_amd64.zip", archive)
    stack.write(f"{name}_SHA256SUMS", f"{hashlib.sha256(archive.encode()).hexdigest()}  tofu_1.9.1_linux_amd64.zip")
    files = functools.partial(SimpleHTTPRequestHandler, directory=stack.folder)
    with HTTPServer(("127.0.0.1", 0), files) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        engines = f"engines:\n  opentofu: {{mirror: 'http://127.0.0.1:{mirror.server_port}/mirror'}}\n"
        stack.write("mirrored.yaml", (SCENARIO / "project.yaml").read_text().replace("engines:\n", engines))
        stack.plangate("configure mirrored.yaml")
        stack.plangate("run older.yaml", may_fail=True)
        mirror.shutdown()


def store_everything(stack):
    """Makes the records that the commands do not."""
    for name, text in OTHERS.items():
        stack.write(f"{name}.yaml", f"name: {name}\nteam: platform\n{text}")
    stack.write("slow/main.tf", SLOW)
    stack.write("drifting/main.tf", DRIFTING)
    for name in ("reader", "reviewed"):
        stack.plangate(f"register {name}.yaml")
    fetch_engine(stack)
    review(stack)
    machine = json.dumps({"StartAt": "Done", "States": {"Done": {"Type": "Succeed"}}})
    role = stack.client("iam").list_roles()["Roles"][0]["Arn"]
    stack.client("stepfunctions").create_state_machine(name="target", definition=machine, roleArn=role)
    for line in ("built.yaml", "deployed.yaml", "drifting.yaml", "pooled.yaml --detach"):
        stack.plangate(f"run {line}")
    assert stack.plangate("drift check drifting", may_fail=True)["drift"] == "drifted"

    cue = stack.folder / "kill"
    stack.inject({"function": "apply-runner", "fault": "kill", "holding": ["killed"], "when": str(cue), "timeout": 30})
    killed = stack.plangate("run killed.yaml --detach")["id"]
    eventually("the apply", lambda: "Provisioning" in str(stack.plangate(f"logs {killed}")))
    cue.touch()
    assert stack.plangate(f"wait {killed}", may_fail=True)["unrecorded"]

    stack.write("same.tfstate", json.dumps(stack.plangate("state pull @ID@")))
    for line in ("state push @ID@ same.tfstate", "run @ID@ --var value=v2"):
        run = stack.plangate(line)["id"]
        stack.plangate(f"approve {run}")
        stack.plangate(f"wait {run}")
    assert stack.plangate("run @ID@ --var value=v3")["status"] == "awaiting_approval"


def versions(stack, table):
    """Every version that any item has had."""
    yield from stack.client("dynamodb").scan(TableName=table)["Items"]
    streams = stack.client("dynamodbstreams")
    stream = stack.client("dynamodb").describe_table(TableName=table)["Table"]["LatestStreamArn"]
    for shard in streams.describe_stream(StreamArn=stream)["StreamDescription"]["Shards"]:
        start = streams.get_shard_iterator(StreamArn=stream, ShardId=shard["ShardId"], ShardIteratorType="TRIM_HORIZON")
        page = streams.get_records(ShardIterator=start["ShardIterator"])
        while page["Records"]:
            yield from (record["dynamodb"]["NewImage"] for record in page["Records"] if record["eventName"] != "REMOVE")
            page = streams.get_records(ShardIterator=page["NextShardIterator"])


def representatives(things, features):
    """A few of `things` that between them have every feature."""
    left, chosen = [(features(thing), thing) for thing in things], []
    while left:
        best, thing = max(left, key=lambda entry: len(entry[0]))
        chosen.append(thing)
        left = [(rest - best, other) for rest, other in left if rest - best]
    return chosen


def item_features(item):
    kind = item["pk"]["S"].split("#")[0] + (item["sk"]["S"] if item["pk"]["S"] in ("settings", "slots") else "")
    words = re.findall(r'"(?:status|state|purpose|phase|venue|command|ended)":"\w+"', item["body"]["S"])
    return {(kind, feature) for feature in paths(json.loads(item["body"]["S"])) | set(words)}


def data_keys(stack, key, value):
    """Unwraps each data key that `value` names. The local stack's KMS keeps no secret."""
    if isinstance(value, dict) and "wrapped" in value:
        scope = value["scope"]
        context = {"purpose": scope["protects"], **scope["step"], "provisioner": scope["provisioner"]}
        opened = key.decrypt(
            CiphertextBlob=base64.b64decode(value["wrapped"]),
            EncryptionContext={name: text for name, text in context.items() if text},
        )
        yield json.dumps({"plaintext": base64.b64encode(opened["Plaintext"]).decode(), "scope": scope})
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from data_keys(stack, key, inner)


def object_features(entry):
    key, content = entry
    kind = re.sub(r"(^|-)[0-9a-f]{8,}(?=\.|$)|[0-9-]+(?=\.|$)", "", key.rsplit("/", 1)[-1]), key.split("/")[0]
    plain = content.startswith(b'{"format"')
    # Sealed objects of scripts and of provisioners differ inside.
    return {(kind, feature) for feature in (paths(json.loads(content)) if plain else ["/script/" in key])}


def save_stored(stack, settings):
    items = list(versions(stack, settings["PLANGATE_TABLE"]))
    save("stored/items.json", sorted(representatives(items, item_features), key=lambda item: item["pk"]["S"]))

    s3, bucket = stack.client("s3"), settings["PLANGATE_BUCKET"]
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket)
    keys = [entry["Key"] for page in pages for entry in page["Contents"]]
    # Newest first, so that the sealed plan is the one that awaits approval.
    keys = [key for key in reversed(keys) if not re.match("toolchain/(?!releases)|runners/", key)]
    objects = [(key, s3.get_object(Bucket=bucket, Key=key)["Body"].read()) for key in keys]
    chosen = dict(representatives(objects, object_features))
    for key, content in chosen.items():
        (OUT / "stored/bucket" / key).parent.mkdir(parents=True, exist_ok=True)
        (OUT / "stored/bucket" / key).write_bytes(content)
    latest = {(item["pk"]["S"], item["sk"]["S"]): json.loads(item["body"]["S"]) for item in items}
    unwrapped = set(data_keys(stack, stack.client("kms"), list(latest.values())))
    save("stored/keys.json", [json.loads(key) for key in sorted(unwrapped)])


def main(stack):
    settings = stack.client("lambda").get_function_configuration(FunctionName="plangate-api")
    settings = settings["Environment"]["Variables"]
    stream = {"StreamEnabled": True, "StreamViewType": "NEW_IMAGE"}
    stack.client("dynamodb").update_table(TableName=settings["PLANGATE_TABLE"], StreamSpecification=stream)
    events = listen(stack)
    describe(stack)
    run_commands(stack)
    of_commands = keys_by_type(events())

    stack.plangate("secret set token", stdin=TOKEN)
    stack.plangate("configure project.yaml")
    store_everything(stack)
    save("offered/events.json", keys_by_type(events()) | of_commands)
    save_stored(stack, settings)


with tempfile.TemporaryDirectory() as folder:
    local = Stack(PROGRAM, folder)
    try:
        main(local)
    finally:
        local.plangate("local down")
