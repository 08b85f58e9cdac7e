"""A stand-in for the API of HCP Terraform that executes its runs with a real engine.

It prints its port on one line, and exits when its standard input closes. Every organization exists. A workspace
whose name starts with `local-` only stores state. There are no teams, policies, workspace variables or run queue.
"""

import argparse
import base64
import io
import json
import re
import secrets
import signal
import ssl
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

# Requests and workers take turns, so that a client never sees half of a transition.
TURN = threading.Lock()
RECORDS, ROUTES, OPTIONS = {}, [], argparse.Namespace()
WAITING, WORKING = ("planned", "planned_and_saved"), ("planning", "applying")
PERMISSIONS = ("can-queue-run", "can-queue-apply", "can-queue-destroy", "can-update", "can-lock", "can-force-unlock")


class Refusal(Exception):
    """An HTTP status, and the title of the error that goes with it."""


class Record(dict):
    """A JSON:API resource: the items are its attributes, and `links` its relationships."""

    def __init__(self, kind, prefix, attributes, links=None):
        super().__init__(attributes)
        self.kind, self.id, self.links = kind, f"{prefix}-{secrets.token_hex(8)}", links or {}
        RECORDS[self.id] = self

    def document(self):
        links = {name: {"data": {"type": to.kind, "id": to.id}} for name, to in self.links.items()}
        return {"type": self.kind, "id": self.id, "attributes": self, "relationships": links}


class Blob(Record):
    """Bytes at an address that is its own credential, like those of the service's object store."""

    def __init__(self, content=b"", uploaded=None):
        super().__init__("objects", "object", {})
        self.content, self.uploaded, self.url = content, uploaded, f"{OPTIONS.origin}/objects/{self.id}"


def find(kind, key):
    if key not in RECORDS or RECORDS[key].kind != kind:
        raise Refusal(404, "not found")
    return RECORDS[key]


def newest_first(kind, relation, owner):
    return [r for r in reversed(RECORDS.values()) if r.kind == kind and r.links[relation].id == owner.id]


def one(record, status=200, include=""):
    included = [record.links[name].document() for name in include.split(",") if name in record.links]
    return status, {"data": record.document(), "included": included}


def many(records):
    pages = {"current-page": 1, "total-pages": 1, "total-count": len(records)}
    return 200, {"data": [record.document() for record in records], "meta": {"pagination": pages}}


def route(method, pattern):
    def register(function):
        ROUTES.append((method, re.compile(pattern.replace("*", "([^/]+)")), function))
        return function

    return register


def organization(name):
    record = Record("organizations", "org", {})
    del RECORDS[record.id]
    record.id = name
    return record


def new_state_version(workspace, attributes):
    def finalize(content):
        version["status"], workspace.state = "finalized", content
        workspace.links["current-state-version"] = version
        for run in newest_first("runs", "workspace", workspace):
            if run["status"] in WAITING:
                move(run, "discarded")

    blob = Blob(uploaded=finalize)
    version = Record("state-versions", "sv", {"serial": attributes["serial"], "status": "pending"})
    version.update({"hosted-state-download-url": blob.url, "hosted-state-upload-url": blob.url})
    version["hosted-json-state-upload-url"] = Blob(uploaded=len).url
    if attributes.get("state"):
        blob.content = base64.b64decode(attributes["state"])
        finalize(blob.content)
    return version


def move(run, status):
    workspace, waiting = run.links["workspace"], status in WAITING
    run["status"] = status
    run["actions"] = {"is-confirmable": waiting, "is-discardable": waiting, "is-cancelable": status in WORKING}
    # A saved plan leaves the workspace free until it is applied.
    if status == "applying" or (status in ("planning", "planned") and not run["save-plan"] and not run["plan-only"]):
        workspace["locked"], workspace.links["locked-by"], workspace.links["current-run"] = True, run, run
    elif workspace.links.get("locked-by") is run:
        workspace["locked"] = False
        del workspace.links["locked-by"]


def engine(run, *arguments, log=None):
    """Return the exit code and the output of a command, which also streams to `log`."""
    workspace = run.links["workspace"]
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(run.home), "TF_WORKSPACE": workspace["name"]}
    environment |= {"CHECKPOINT_DISABLE": "1", "TF_INPUT": "0", "TFC_RUN_ID": run.id}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with TURN:
        if run.canceled:
            return 1, b""
        run.process = subprocess.Popen([OPTIONS.terraform, *arguments], cwd=run.folder, env=environment, **pipes)
    output = b""
    for line in run.process.stdout:
        output += line
        if log is not None:
            log.content += line
    return run.process.wait(), output


def finish(run, phase, status):
    phase["status"] = status if status in ("errored", "canceled") else "finished"
    phase.log.content += b"\x03"
    move(run, status)


def plan(run, state):
    phase, workspace = run.links["plan"], run.links["workspace"]
    with tarfile.open(fileobj=io.BytesIO(run.links["configuration-version"].archive.content)) as archive:
        archive.extractall(run.home / "configuration", filter="data")
    run.state_file.parent.mkdir(parents=True, exist_ok=True)
    (run.folder / "zzz_override.tf").write_text('terraform {\n  backend "local" {}\n}\n')
    # The value of a run variable is HCL already.
    (run.home / "run.tfvars").write_text("".join(f"{v['key']} = {v['value']}\n" for v in run.get("variables") or []))
    flags = [f"-target={address}" for address in run.get("target-addrs") or []]
    flags += [f"-replace={address}" for address in run.get("replace-addrs") or []]
    flags += [flag for key, flag in (("is-destroy", "-destroy"), ("refresh-only", "-refresh-only")) if run.get(key)]
    flags += ["-refresh=false"] if run.get("refresh") is False else []
    flags += [f"-var-file={run.home}/run.tfvars", f"-out={run.home}/plan"]
    code, output = engine(run, "init", "-no-color")
    if code:
        phase.log.content += output
    else:
        # Only now, because init would take a state that is already there for one to migrate.
        run.state_file.write_bytes(state)
        code, _ = engine(run, "plan", "-json", "-detailed-exitcode", *flags, log=phase.log)
    shown = [engine(run, "show", "-json", f"{run.home}/plan"), engine(run, "providers", "schema", "-json")]
    with TURN:
        if run.canceled or code not in (0, 2) or any(failed for failed, _ in shown):
            return finish(run, phase, "canceled" if run.canceled else "errored")
        phase.json, phase.schemas = (output for _, output in shown)
        run["has-changes"] = phase["has-changes"] = code == 2
        if code == 0 or run["plan-only"]:
            return finish(run, phase, "planned_and_finished")
        if workspace.state != state:
            return finish(run, phase, "discarded")
        finish(run, phase, "planned_and_saved" if run["save-plan"] else "planned")
        if run.get("auto-apply") and not run["save-plan"]:
            start(run, "apply", "applying", apply)


def apply(run, state):
    phase = run.links["apply"]
    # The client skips three lines, which it takes for the banner it has shown with the plan.
    phase.log.content += b"Terraform\non the stand-in\nInitializing\n"
    code, _ = engine(run, "apply", "-json", f"{run.home}/plan", log=phase.log)
    written = run.state_file.read_bytes() if run.state_file.exists() else b""
    with TURN:
        # An apply that failed or was canceled has still changed things.
        if written and written != state:
            serial = json.loads(written)["serial"]
            new_state_version(run.links["workspace"], {"serial": serial, "state": base64.b64encode(written)})
        finish(run, phase, "applied" if code == 0 else "canceled" if run.canceled else "errored")


def start(run, name, status, work):
    def guarded(state):
        try:
            work(run, state)
        except (OSError, ValueError, tarfile.TarError) as error:
            # Otherwise the client would poll for ever.
            with TURN:
                run.links[name].log.content += f"{error}\n".encode()
                finish(run, run.links[name], "errored")

    run.links[name]["status"] = "running"
    move(run, status)
    threading.Thread(target=guarded, args=(run.links["workspace"].state,), daemon=True).start()


@route("GET", r"/\.well-known/terraform\.json")
def discovery(request):
    return 200, dict.fromkeys(("state.v2", "tfe.v2", "tfe.v2.1", "tfe.v2.2"), "/api/v2/")


@route("GET", "/objects/*")
def download(request, key):
    content = find("objects", key).content[int(request.query.get("offset", 0)) :]
    return 200, content[: int(request.query.get("limit", len(content)))]


@route("PUT", "/objects/*")
def upload(request, key):
    blob = find("objects", key)
    if not blob.uploaded:
        raise Refusal(404, "not found")
    blob.content = request.body
    blob.uploaded(blob.content)
    return 200, b""


@route("GET", "/api/v2/ping")
def ping(request):
    return 204, b""


@route("GET", "/api/v2/organizations/*/entitlement-set")
def entitlements(request, name):
    return one(Record("entitlement-sets", "org", {"operations": True, "state-storage": True}))


@route("GET", "/api/v2/organizations/*/workspaces")
def list_workspaces(request, name):
    tags = set(filter(None, request.query.get("search[tags]", "").split(",")))
    return many(
        [w for w in newest_first("workspaces", "organization", organization(name)) if tags <= {*w["tag-names"]}]
    )


@route("POST", "/api/v2/organizations/*/workspaces")
def create_workspace(request, name):
    owner, remote = organization(name), not request.attributes["name"].startswith("local-")
    if any(w["name"] == request.attributes["name"] for w in newest_first("workspaces", "organization", owner)):
        raise Refusal(422, "the name is taken")
    attributes = {"execution-mode": "remote" if remote else "local", "operations": remote, "locked": False}
    attributes |= {"terraform-version": "latest", "working-directory": "", "structured-run-output-enabled": True}
    attributes |= {"permissions": dict.fromkeys(PERMISSIONS, True)}
    tags = request.data.get("relationships", {}).get("tags", {}).get("data") or []
    attributes["tag-names"] = [tag["attributes"]["name"] for tag in tags]
    workspace = Record("workspaces", "ws", attributes | request.attributes, {"organization": owner})
    workspace.state = b""
    return one(workspace, 201)


@route("GET", "/api/v2/organizations/*/workspaces/*")
def read_workspace(request, owner, name):
    named = {w["name"]: w.id for w in newest_first("workspaces", "organization", organization(owner))}
    return one(find("workspaces", named.get(name)))


@route("GET", "/api/v2/(workspaces|configuration-versions|runs|plans|applies|state-versions|state-version-outputs)/*")
def read(request, kind, key):
    return one(find(kind, key), include=request.query.get("include", ""))


@route("PATCH", "/api/v2/workspaces/*")
def update_workspace(request, key):
    find("workspaces", key).update(request.attributes)
    return one(RECORDS[key])


@route("POST", "/api/v2/workspaces/*/relationships/tags")
def add_tags(request, key):
    find("workspaces", key)["tag-names"] += [tag["attributes"]["name"] for tag in request.data]
    return 204, b""


@route("POST", "/api/v2/workspaces/*/actions/(lock|unlock|force-unlock)")
def lock(request, key, action):
    workspace = find("workspaces", key)
    if workspace["locked"] == (action == "lock"):
        raise Refusal(409, "locked already" if workspace["locked"] else "not locked")
    if action == "unlock" and workspace.links["locked-by"].kind == "runs":
        raise Refusal(409, "the workspace is locked by Run " + workspace.links["locked-by"].id)
    workspace["locked"] = action == "lock"
    workspace.links.pop("locked-by", None)
    if action == "lock":
        workspace.links["locked-by"] = Record("users", "user", {})
    return one(workspace)


@route("GET", "/api/v2/workspaces/*/current-state-version")
def current_state_version(request, key):
    if not find("workspaces", key).state:
        raise Refusal(404, "not found")
    return one(RECORDS[key].links["current-state-version"])


@route("GET", "/api/v2/workspaces/*/current-state-version-outputs")
def outputs(request, key):
    found = json.loads(find("workspaces", key).state or "{}").get("outputs", {}).items()
    return many([Record("state-version-outputs", "wsout", describe(name, output)) for name, output in found])


def describe(name, output):
    return {"name": name, "value": output["value"], "detailed-type": output["type"], "sensitive": "sensitive" in output}


@route("POST", "/api/v2/workspaces/*/state-versions")
def create_state_version(request, key):
    workspace = find("workspaces", key)
    if not workspace["locked"] or workspace.links["locked-by"].kind == "runs":
        raise Refusal(409, "only the holder of the lock may write state")
    return one(new_state_version(workspace, request.attributes), 201)


@route("POST", "/api/v2/workspaces/*/configuration-versions")
def create_configuration_version(request, key):
    workspace = find("workspaces", key)
    version = Record("configuration-versions", "cv", request.attributes | {"status": "pending"})
    workspace.links["current-configuration-version"] = version
    version.archive = Blob(uploaded=lambda _: version.update(status="uploaded"))
    version["upload-url"] = version.archive.url
    return one(version, 201)


@route("POST", "/api/v2/runs")
def create_run(request):
    related = request.data["relationships"]
    links = {name: find(f"{name}s", related[name]["data"]["id"]) for name in ("workspace", "configuration-version")}
    workspace = links["workspace"]
    attributes = {"save-plan": False, "plan-only": bool(links["configuration-version"].get("speculative"))}
    attributes |= {"has-changes": False} | request.attributes
    if not workspace["operations"]:
        raise Refusal(422, "the workspace only stores state")
    if workspace["locked"] and not attributes["save-plan"] and not attributes["plan-only"]:
        raise Refusal(409, "the stand-in does not queue runs")
    for name, kind in (("plan", "plans"), ("apply", "applies")):
        log = Blob(b"\x02")
        links[name] = Record(kind, name, {"status": "pending", "log-read-url": log.url})
        links[name].log, links[name].json = log, None
    run = Record("runs", "run", attributes, links)
    run.home, run.process, run.canceled = OPTIONS.folder.resolve() / run.id, None, False
    run.folder = run.home / "configuration" / workspace["working-directory"]
    run.state_file = run.folder / "terraform.tfstate.d" / workspace["name"] / "terraform.tfstate"
    start(run, "plan", "planning", plan)
    return one(run, 201)


@route("GET", "/api/v2/workspaces/*/runs")
def list_runs(request, key):
    speculative = "plan_only" in request.query.get("filter[operation]", "")
    runs = newest_first("runs", "workspace", find("workspaces", key))
    return many([run for run in runs if speculative or not run["plan-only"]])


@route("GET", "/api/v2/runs/*/run-events")
def run_events(request, key):
    return many([])


@route("POST", "/api/v2/runs/*/actions/(apply|discard|cancel)")
def act(request, key, action):
    run = find("runs", key)
    workspace = run.links["workspace"]
    if run["status"] not in (WORKING if action == "cancel" else WAITING):
        raise Refusal(409, "transition not allowed")
    if action == "cancel":
        interrupt(run)
    elif action == "discard":
        move(run, "discarded")
    elif workspace["locked"] and workspace.links.get("locked-by") is not run:
        raise Refusal(409, "the workspace is locked")
    else:
        start(run, "apply", "applying", apply)
    return 202, b""


def interrupt(run):
    # A second signal would stop the engine before it has written its state.
    if run.process and not run.canceled:
        run.process.send_signal(signal.SIGINT)
    run.canceled = True


@route("GET", "/api/v2/plans/*/json-output(-redacted)?")
def plan_json(request, key, redacted):
    phase = find("plans", key)
    if not phase.json:
        return 204, b""
    if not redacted:
        return 307, Blob(phase.json).url
    # This is the input of the client's renderer, which hides what is marked sensitive by itself.
    full, schemas = json.loads(phase.json), json.loads(phase.schemas)
    view = {name: full.get(name) for name in ("output_changes", "resource_changes", "resource_drift")}
    view |= {"plan_format_version": full["format_version"], "provider_format_version": schemas["format_version"]}
    return 307, Blob(json.dumps(view | {"provider_schemas": schemas.get("provider_schemas")}).encode()).url


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def dispatch(self, path):
        if path.startswith("/api/") and path != "/api/v2/ping":
            if self.headers["Authorization"] != f"Bearer {OPTIONS.token}":
                raise Refusal(401, "unauthorized")
            self.data = (json.loads(self.body or "{}") or {}).get("data") or {}
            self.attributes = self.data.get("attributes", {}) if isinstance(self.data, dict) else {}
        for method, pattern, function in ROUTES:
            if method == self.command and (match := pattern.fullmatch(path)):
                return function(self, *match.groups())
        raise Refusal(404, "not found")

    def answer(self):
        url = urlsplit(self.path)
        self.query, self.body = dict(parse_qsl(url.query)), self.rfile.read(int(self.headers["Content-Length"] or 0))
        headers = {"TFP-API-Version": "2.6", "TFP-AppName": "HCP Terraform"}
        headers["Content-Type"] = "application/vnd.api+json" if url.path.startswith("/api/") else "application/json"
        with TURN:
            try:
                status, content = self.dispatch(url.path)
            except Refusal as refusal:
                status, title = refusal.args
                content = {"errors": [{"status": str(status), "title": title}]}
            if status == 307:
                headers["Location"], content = content, b""
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = answer

    def log_message(self, *_):
        """Stay silent: an unread pipe would fill and block the server."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("cert", "key", "terraform", "token", "folder"):
        parser.add_argument(f"--{name}", required=True, type=Path if name == "folder" else str)
    parser.parse_args(namespace=OPTIONS)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(OPTIONS.cert, OPTIONS.key)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    # A handshake in the accepting thread would let one slow client hold up the others.
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    OPTIONS.origin = f"https://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()
    with TURN:
        for record in RECORDS.values():
            if record.kind == "runs":
                interrupt(record)


if __name__ == "__main__":
    main()
