"""The token services of Google Cloud and Microsoft Entra, as their references describe them, and one resource of each.

Usage: clouds.py FOLDER ISSUER SUBJECT. It is an HTTPS proxy that answers for their hosts itself, and calls only ISSUER.
It trusts `SUBJECT:phase:plan` as the identity `reader`, and `SUBJECT:phase:apply` as `writer`. It writes ca.pem in
FOLDER, and a line in `calls` for each exchange and each change. It prints its port, and ends with its input.

An access token lasts only seconds here, so that a provider must come back with a newer identity token.
"""

import base64
import datetime
import json
import re
import secrets
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from certificates import tls_context
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

FOLDER, ISSUER, SUBJECT = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
PROVIDER = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/pool/providers/plangate"
TENANT = "11111111-1111-1111-1111-111111111111"
CLIENTS = {"22222222-2222-2222-2222-222222222222": "reader", "33333333-3333-3333-3333-333333333333": "writer"}
TRUST = {"reader": f"{SUBJECT}:phase:plan", "writer": f"{SUBJECT}:phase:apply"}
ACCESS_SECONDS = 15

federated, access, resources = {}, {}, {}


class Refused(Exception):
    pass


def require(holds, status, why):
    if not holds:
        raise Refused(status, why)


def note(*words):
    with (FOLDER / "calls").open("a") as calls:
        print(*words, file=calls)


def decoded(text):
    return base64.urlsafe_b64decode(text + "==")


def fetch(url):
    return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url))


def verified(token, audiences):
    """The claims of an OIDC token, checked against the issuer's published keys."""
    signed, _, signature = token.rpartition(".")
    header, claims = (json.loads(decoded(part)) for part in signed.split("."))
    discovery = fetch(f"{ISSUER}/.well-known/openid-configuration")
    require(claims["iss"] == ISSUER == discovery["issuer"], 400, "another issuer")
    keys = [key for key in fetch(discovery["jwks_uri"])["keys"] if key["kid"] == header["kid"]]
    require(keys and header["alg"] == "RS256", 400, "an unknown key")
    key = rsa.RSAPublicNumbers(*(int.from_bytes(decoded(keys[0][part])) for part in "en")).public_key()
    try:
        key.verify(decoded(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256())
    except InvalidSignature as error:
        raise Refused(400, "a wrong signature") from error
    require(claims["aud"] in audiences, 400, "another audience")
    require(claims["iat"] <= time.time() < claims["exp"], 400, "an expired token")
    return claims


def grant(cloud, identity, claims, payload):
    require(TRUST.get(identity) == claims["sub"], 403, f"{identity} does not trust {claims['sub']}")
    note(cloud, "token", identity, claims["jti"])
    content = base64.urlsafe_b64encode(json.dumps(payload).encode()).decode().rstrip("=")
    token = f"e30.{content}.{secrets.token_hex()}"
    access[token] = (cloud, identity, time.time() + ACCESS_SECONDS)
    return token


def security_token_service(request):
    form = dict(parse_qsl(request.body))
    require(form["grant_type"] == "urn:ietf:params:oauth:grant-type:token-exchange", 400, "grant_type")
    require(form["requested_token_type"] == "urn:ietf:params:oauth:token-type:access_token", 400, "token type")
    require(form["subject_token_type"] == "urn:ietf:params:oauth:token-type:jwt", 400, "subject_token_type")
    require(form["audience"] == PROVIDER and form["scope"], 400, "an unknown provider")
    claims = verified(form["subject_token"], [PROVIDER, f"https:{PROVIDER}"])
    require(len(claims["sub"]) <= 127, 400, "google.subject is too long")
    token = secrets.token_hex()
    federated[token] = claims
    answer = {"issued_token_type": form["requested_token_type"], "token_type": "Bearer", "expires_in": ACCESS_SECONDS}
    return 200, answer | {"access_token": token}


def iam_credentials(request):
    account = re.fullmatch(r"/v1/projects/-/serviceAccounts/(\w+)@[\w.]+:generateAccessToken", request.route)
    require(account and request.bearer in federated and json.loads(request.body)["scope"], 401, "not signed in")
    token = grant("gcp", account[1], federated[request.bearer], {})
    expiry = datetime.datetime.fromtimestamp(access[token][2], datetime.UTC)
    return 200, {"accessToken": token, "expireTime": expiry.strftime("%Y-%m-%dT%H:%M:%SZ")}


def entra(request):
    form = dict(parse_qsl(request.body))
    require(request.route == f"/{TENANT}/oauth2/v2.0/token", 400, "an unknown tenant")
    require(form["grant_type"] == "client_credentials" and form["scope"].endswith("/.default"), 400, "grant_type")
    require(form["client_assertion_type"] == "urn:ietf:params:oauth:client-assertion-type:jwt-bearer", 400, "type")
    claims = verified(form["client_assertion"], ["api://AzureADTokenExchange"])
    payload = {"tid": TENANT, "appid": form["client_id"], "oid": form["client_id"], "idtyp": "app"}
    token = grant("azure", CLIENTS.get(form["client_id"]), claims, payload)
    return 200, {"token_type": "Bearer", "expires_in": ACCESS_SECONDS, "access_token": token}


def caller(request, cloud):
    own_cloud, identity, expiry = access.get(request.bearer, (None, None, 0))
    require(own_cloud == cloud and time.time() < expiry, 401, "not signed in")
    return identity


def resource(request, cloud, more):
    identity = caller(request, cloud)
    if request.command == "PUT":
        require(identity == "writer", 403, f"{identity} may only read")
        note(cloud, "create", identity, request.route.rpartition("/")[2])
        resources[request.route] = json.loads(request.body) | more
    require(request.route in resources, 404, "there is no such resource")
    return 200, resources[request.route]


def user_info(request):
    return 200, {"email": caller(request, "gcp")}


def pubsub(request):
    return resource(request, "gcp", {"name": request.route.removeprefix("/v1/")})


def resource_manager(request):
    if request.route.endswith("/providers"):
        return 200, {"value": []}
    more = {"id": request.route, "name": request.route.rpartition("/")[2]}
    return resource(request, "azure", more | {"properties": {"provisioningState": "Succeeded"}})


HOSTS = {
    "sts.googleapis.com": security_token_service,
    "iamcredentials.googleapis.com": iam_credentials,
    "openidconnect.googleapis.com": user_info,
    "pubsub.googleapis.com": pubsub,
    "login.microsoftonline.com": entra,
    "management.azure.com": resource_manager,
}
TLS = tls_context(FOLDER, HOSTS)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.request = TLS.wrap_socket(self.connection, server_side=True)
        self.setup()
        self.close_connection = False

    def do_GET(self):
        self.route = self.path.partition("?")[0]
        self.bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        try:
            require(self.headers["Host"] in HOSTS, 404, f"{self.headers['Host']} is not served here")
            status, answer = HOSTS[self.headers["Host"]](self)
        except Refused as refusal:
            status, why = refusal.args
            answer = {"error": {"code": status, "message": why}}
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_GET


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
