"""KMS refuses to decrypt with another key than the one that encrypted."""

import base64
from typing import Any

from ministack.core.responses import error_response_json
from ministack.services import kms

from . import Function, around


def apply() -> None:
    @around(kms, "_decrypt")
    def _(original: Function, request: Any) -> Any:
        # The emulator's ciphertext starts with its key's id.
        used = kms._resolve_key(base64.b64decode(request["CiphertextBlob"])[:36].decode(errors="ignore"))
        named = kms._resolve_key(request["KeyId"]) if request.get("KeyId") else None
        if used and named and used["KeyId"] != named["KeyId"]:
            return error_response_json("IncorrectKeyException", "Another key encrypted this", 400)
        return original(request)
