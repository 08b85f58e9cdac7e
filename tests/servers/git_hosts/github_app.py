"""A GitHub App that is installed in the organisation `acme`, and its tokens."""

import base64
import json
import secrets
import time
from datetime import UTC, datetime

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from .repositories import Refusal

ID, INSTALLATION = 1234, 77


def decoded(part):
    return base64.urlsafe_b64decode(part + "=" * (-len(part) % 4))


class App:
    def __init__(self):
        self.key, self.tokens, self.seconds = None, {}, 3600

    def reset(self, seconds):
        self.key = self.key or rsa.generate_private_key(65537, 2048)
        self.tokens, self.seconds = {}, seconds
        form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        return {"key": self.key.private_bytes(*form, serialization.NoEncryption()).decode()}

    def may(self, token):
        """`read` for a token that can only read code, `write` for a whole one, or None."""
        permissions, expires = self.tokens.get(token, (None, 0))
        if expires > time.time():
            return "read" if permissions == {"contents": "read"} else "write"

    def require_jwt(self, request):
        signed, _, signature = request.headers.get("Authorization", "").removeprefix("Bearer ").rpartition(".")
        try:
            self.key.public_key().verify(decoded(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        except InvalidSignature:
            raise Refusal(401, {"message": "A JSON web token could not be decoded"}) from None
        header, claims = (json.loads(decoded(part)) for part in signed.split("."))
        is_timely = claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600
        if header["alg"] != "RS256" or str(claims["iss"]) != str(ID) or not is_timely:
            raise Refusal(401, {"message": "The token's claims are not valid"})

    def serve(self, request, path):
        """None for a path that is not an App's."""
        if path == "/api/v3/orgs/acme/installation":
            self.require_jwt(request)
            return 200, {"id": INSTALLATION, "app_id": ID}
        if path == f"/api/v3/app/installations/{INSTALLATION}/access_tokens" and request.command == "POST":
            self.require_jwt(request)
            token, expires = f"ghs_{secrets.token_hex(18)}", time.time() + self.seconds
            self.tokens[token] = request.given.get("permissions"), expires
            return 201, {"token": token, "expires_at": f"{datetime.fromtimestamp(expires, UTC):%FT%TZ}"}


APP = App()
