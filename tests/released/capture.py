"""Records what one release stores, for the tests of every later one.

Usage: capture.py EXECUTABLE OUT. PLANGATE_HOME is wiped. It needs the Python of the local stack.
"""

import base64
import contextlib
import functools
import hashlib
import hmac
import json
import re
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

from stack import SCENARIO, Stack, eventually

PROGRAM, OUT = (Path(argument).absolute() for argument in sys.argv[1:])
GIT_HOST = Path(__file__).parent.parent / "servers/git_host.py"
TOKEN = "not-a-secret"
ROLE = "arn:aws:iam::000000000000:role/"
PARAMETERS = ["IssuerKeys=a", "DeployTargets=arn:aws:states:*:*:stateMachine:target"]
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
    "expiring": "provisioners: {expiring: {source: {path: ./drifting}, expires_after: 3d}}\nsteps: [{apply: expiring}]",
    "backed": f"""
provisioners: {{backed: {{source: {{path: ./backed}}, roles: {{plan: '{ROLE}read', apply: '{ROLE}write'}}}}}}
steps: [{{apply: backed}}]
""",
    "ticketed": "steps: [{approval: Go, jira: {connector: tracker, ticket: OPS-1, approve: {status: Done}}}]",
    # One stage shares its wave, and has more steps than its item has room for.
    "wide": f"""
stages:
  - {{id: short, steps: [{{script: 'true'}}]}}
  - {{id: long, needs: [], steps: {json.dumps([{"script": "true"}] * 45)}}}
""",
}
IN_GIT = "name: kept\nprovisioners: {kept: {source: {path: .}}}\ntriggers: {push: run}\n"
BACKED = """terraform {
  backend "s3" {
    bucket                      = "own"
    key                         = "state"
    region                      = "us-east-1"
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
  }
}
resource "terraform_data" "one" {}
"""
SLOW = 'resource "terraform_data" "slow" {\n  provisioner "local-exec" { command = "sleep 600" }\n}\n'
# The file is in the job's folder, so the next job finds it gone.
DRIFTING = 'resource "local_file" "gone" {\n  filename = "gone"\n  content = ""\n}\n'


def save(name, entries):
    (OUT / name).parent.mkdir(parents=True, exist_ok=True)
    lines = ",\n".join(json.dumps(entry, separators=(",", ":")) for entry in entries)
    (OUT / name).write_text(f"[\n{lines}\n]\n")


def paths(value, at=""):
    """Each key's path with the JSON type of its value. All items of a list share one path."""
    if isinstance(value, dict):
        return {f"{at}: object"}.union(*(paths(inner, f"{at}.{key}") for key, inner in value.items()))
    if isinstance(value, list):
        return {f"{at}: list"}.union(*(paths(inner, f"{at}[]") for inner in value))
    kinds = {bool: "boolean", str: "string", type(None): "null"}
    return {f"{at}: {kinds.get(type(value), 'number')}"}


def run_commands(stack):
    run = ""
    for line in json.loads((SCENARIO / "commands.json").read_text()):
        answer = stack.plangate(line.replace("@RUN@", run), may_fail=True)
        run = answer["id"] if isinstance(answer, dict) and "steps" in answer else run


def configure(stack, *edits):
    """Puts the scenario's project file in force, with each `(old, new)` replaced."""
    text = (SCENARIO / "project.yaml").read_text()
    for old, new in edits:
        text = text.replace(old, new)
    stack.write("project.yaml", text)
    stack.plangate("configure project.yaml")


@contextlib.contextmanager
def serving(folder):
    """Gives the URL of a server of the folder's files."""
    files = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def send_webhook(stack, event, body, secret=TOKEN):
    text = json.dumps(body | {"repository": {"full_name": "acme/infra", "default_branch": "main"}}).encode()
    signature = hmac.new(secret.encode(), text, hashlib.sha256).hexdigest()
    headers = {"x-github-event": event, "x-hub-signature-256": f"sha256={signature}"}
    url = f"{stack.environment['PLANGATE_URL']}/hooks/github"
    assert b"queued" in urllib.request.urlopen(urllib.request.Request(url, text, headers)).read()


def review(stack):
    """Takes a pull request, a comment, a push and a forged webhook through the stand-in for GitHub."""
    repository = stack.folder / "host/acme/infra"
    git = ["git", "-c", "user.name=plangate", "-c", "user.email=tests@example.com", "-C", repository]
    stack.write("host/acme/infra/pipeline.yaml", IN_GIT)
    for switch, text in (("init -b main", ""), ("switch -c change", 'resource "terraform_data" "new" {}\n')):
        stack.write("host/acme/infra/main.tf", text)
        for line in (switch, "add .", "commit -m change"):
            subprocess.run([*git, *line.split()], check=True, capture_output=True)
    command = [sys.executable, "-B", GIT_HOST, stack.folder / "host", TOKEN]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        port = server.stdout.readline().strip()
        followed = "{git: infra, connector: github, branch: main, team: platform, pipelines: [pipeline.yaml]}"
        configure(stack, (":9/a", f":{port}/a"), ("\nslow_types", f"\nrepositories: {{infra: {followed}}}\nslow_types"))
        stack.plangate("sync")
        url = f"http://127.0.0.1:{port}/_test/acme/infra/1"
        pull = urllib.request.Request(url, b'{"branch": "change"}', method="PUT")
        urllib.request.urlopen(pull)
        send_webhook(stack, "pull_request", {"action": "opened", "number": 1})
        eventually("the preview", lambda: b"success" in urllib.request.urlopen(url).read())
        comment = {"id": 1, "body": "plangate help", "user": {"login": "reviewer", "type": "User"}}
        issue = {"number": 1, "pull_request": {}}
        send_webhook(stack, "issue_comment", {"action": "created", "issue": issue, "comment": comment})
        commit = subprocess.check_output([*git, "rev-parse", "main"], text=True).strip()
        push = {"ref": "refs/heads/main", "after": commit, "commits": [], "sender": {"login": "author"}}
        send_webhook(stack, "push", push)
        stack.plangate(f"wait {eventually('the push', lambda: stack.plangate('runs --pipeline kept'))[0]['id']}")
        with contextlib.suppress(urllib.error.HTTPError):
            send_webhook(stack, "push", push, secret="another")


def fetch_engine(stack):
    """Has the stack keep an engine's checksum. The archive is no engine, so the run fails after that."""
    archive, name = "#!/bin/sh\nexit 1\n", "mirror/v1.9.1/tofu_1.9.1"
    stack.write(f"{name}_linux_amd64.zip", archive)
    stack.write(f"{name}_SHA256SUMS", f"{hashlib.sha256(archive.encode()).hexdigest()}  tofu_1.9.1_linux_amd64.zip")
    with serving(stack.folder) as url:
        configure(stack, ("engines:\n", f"engines:\n  opentofu: {{mirror: '{url}/mirror'}}\n"))
        stack.plangate("run older.yaml", may_fail=True)


def follow_ticket(stack):
    stack.write("rest/api/2/issue/OPS-1", json.dumps({"key": "OPS-1", "fields": {"status": {"name": "Done"}}}))
    with serving(stack.folder) as url:
        configure(stack, ("connectors:\n", f"connectors:\n  tracker: {{url: '{url}'}}\n"))
        stack.plangate(f"wait {stack.plangate('run ticketed.yaml --detach')['id']} --until-done")


def use_own_backend(stack):
    stack.write("backed/main.tf", BACKED)
    stack.client("s3").create_bucket(Bucket="own")
    trust = {"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "*"}}]}
    policy = {"Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}]}
    for role in ("read", "write"):
        stack.client("iam").create_role(RoleName=role, AssumeRolePolicyDocument=json.dumps(trust))
        stack.client("iam").put_role_policy(RoleName=role, PolicyName="own", PolicyDocument=json.dumps(policy))
    stack.plangate("run backed.yaml")
    stack.plangate("state pull backed")


def store_everything(stack):
    """Makes the records that the commands do not."""
    for name, text in OTHERS.items():
        stack.write(f"{name}.yaml", f"name: {name}\nteam: platform\n{text}")
    stack.write("slow/main.tf", SLOW)
    stack.write("drifting/main.tf", DRIFTING)
    for name in ("reader", "reviewed"):
        stack.plangate(f"register {name}.yaml")
    fetch_engine(stack)
    follow_ticket(stack)
    review(stack)
    use_own_backend(stack)
    machine = json.dumps({"StartAt": "Done", "States": {"Done": {"Type": "Succeed"}}})
    role = stack.client("iam").list_roles()["Roles"][0]["Arn"]
    stack.client("stepfunctions").create_state_machine(name="target", definition=machine, roleArn=role)
    for line in ("built.yaml", "deployed.yaml", "drifting.yaml", "expiring.yaml", "wide.yaml", "pooled.yaml --detach"):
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
    stack.plangate("selftest --no-codebuild", may_fail=True)
    assert stack.plangate("run @ID@ --var value=v3")["status"] == "awaiting_approval"


def versions(stack, table):
    """Every version that any item has had."""
    yield from stack.client("dynamodb").scan(TableName=table)["Items"]
    # Signed for `dynamodb`, the call would be held to that service's model, which has no streams.
    streams = stack.client("dynamodbstreams")
    streams._request_signer._signing_name = "dynamodbstreams"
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
    partition, sort = item["pk"]["S"], item["sk"]["S"]
    kind = partition.split("#")[0], partition.count("#"), sort if partition == "settings" else ""
    words = re.findall(r'"(?:status|state|purpose|phase|venue|command|ended)":"\w+"', item["body"]["S"])
    return {(kind, feature) for feature in paths(json.loads(item["body"]["S"])) | set(words)}


def wrapped_keys(value):
    if isinstance(value, dict) and "wrapped" in value:
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from wrapped_keys(inner)


def may_open(key, name):
    scope = key["scope"]
    return "{run}/{stage}/{step}/".format(**scope["step"]) in name or f"revisions/{scope['provisioner']}/" in name


def unwrapped(stack, key):
    """The local stack's KMS keeps no secret."""
    scope = key["scope"]
    context = {"purpose": scope["protects"], **scope["step"], "provisioner": scope["provisioner"]}
    opened = stack.client("kms").decrypt(
        CiphertextBlob=base64.b64decode(key["wrapped"]),
        EncryptionContext={name: text for name, text in context.items() if text},
    )
    return {"plaintext": base64.b64encode(opened["Plaintext"]).decode(), "scope": scope}


def object_features(entry):
    key, content = entry
    kind = re.sub(r"(^|-)[0-9a-f]{8,}(?=\.|$)|[0-9-]+(?=\.|$)", "", key.rsplit("/", 1)[-1]), key.split("/")[0]
    plain = content.startswith(b'{"format"')
    # Sealed objects of scripts and of provisioners differ inside.
    return {(kind, feature) for feature in (paths(json.loads(content)) if plain else ["/script" in key])}


def objects_in(stack, bucket):
    s3 = stack.client("s3")
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket)
    keys = [entry["Key"] for page in pages for entry in page["Contents"]]
    # Newest first, so that the sealed plan is the one that awaits approval.
    keys = [key for key in reversed(keys) if not re.match("toolchain/(?!releases)|runners/", key)]
    return {key: s3.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys}


def is_needed_by(item, key):
    """A stage's item opens only with its run's spec, and the steps that it has no room for."""
    kind, _, run = item["pk"]["S"].partition("#")
    is_step = key.startswith(f"records/{run}/") and Path(key).stem in item["body"]["S"]
    return kind == "stage" and (key == f"runs/{run}/spec.json" or is_step)


def save_stored(stack, settings):
    items = list(versions(stack, settings["PLANGATE_TABLE"]))
    kept = sorted(representatives(items, item_features), key=lambda item: item["pk"]["S"])
    save("stored/items.json", kept)

    objects = objects_in(stack, settings["PLANGATE_BUCKET"])
    chosen = dict(representatives(objects.items(), object_features))
    chosen |= {key: content for key, content in objects.items() if any(is_needed_by(item, key) for item in kept)}
    files = {f"bucket/{key}": content for key, content in chosen.items()}
    files["published.json"] = objects_in(stack, settings["PLANGATE_ISSUER_BUCKET"])["published.json"]
    for name, content in files.items():
        (OUT / "stored" / name).parent.mkdir(parents=True, exist_ok=True)
        (OUT / "stored" / name).write_bytes(content)

    steps = [json.loads(content) for key, content in objects.items() if key.startswith("records/")]
    bodies = [json.loads(item["body"]["S"]) for item in items]
    keys = {key["wrapped"]: key for key in wrapped_keys([bodies, steps])}.values()
    sealed = [name for name, content in chosen.items() if content.startswith(b"PGSEAL")]
    save("stored/keys.json", [unwrapped(stack, key) for key in keys if any(may_open(key, name) for name in sealed)])


def main(stack):
    settings = stack.client("lambda").get_function_configuration(FunctionName="plangate-tick")
    settings = settings["Environment"]["Variables"]
    stream = {"StreamEnabled": True, "StreamViewType": "NEW_IMAGE"}
    stack.client("dynamodb").update_table(TableName=settings["PLANGATE_TABLE"], StreamSpecification=stream)
    run_commands(stack)
    stack.plangate("secret set token", stdin=TOKEN)
    configure(stack)
    store_everything(stack)
    save_stored(stack, settings)


with tempfile.TemporaryDirectory() as folder:
    local = Stack(PROGRAM, folder, PARAMETERS)
    try:
        main(local)
    finally:
        local.plangate("local down")
