"""AWS's request signature, recomputed from the bytes that arrived rather than by the library that signed them."""

import hashlib
import hmac
import re
import time
from datetime import datetime
from urllib.parse import quote

from .rules import require

AWS_KEY_ID, AWS_SECRET = "AKIDSCRIPTED", "scripted-secret-0123456789"
AUTHORIZATION = r"AWS4-HMAC-SHA256 Credential=([^/]+)/([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)"


def verify(call, service):
    def expect(condition, message, code="InvalidSignatureException"):
        require(condition, message, 403, code)

    match, stamp = re.fullmatch(AUTHORIZATION, call.headers.get("Authorization", "")), call.headers["X-Amz-Date"]
    dated = re.fullmatch(r"\d{8}T\d{6}Z", stamp or "")
    expect(match and dated, "Authorization or X-Amz-Date is missing or malformed.", "IncompleteSignatureException")
    key_id, scope, listed, signature = match.groups()
    names = listed.split(";")
    expect(
        key_id == AWS_KEY_ID, "The security token included in the request is invalid.", "UnrecognizedClientException"
    )
    expect(re.fullmatch(f"{stamp[:8]}/[a-z0-9-]+/{service}/aws4_request", scope), f"Wrong credential scope: {scope}.")
    expect(abs(datetime.fromisoformat(stamp).timestamp() - time.time()) < 300, f"Signature expired: {stamp}.")
    expect("host" in names, "'Host' must be a signed header.")

    path, _, query = call.path.partition("?")
    values = [",".join(" ".join(value.split()) for value in call.headers.get_all(name, [])) for name in names]
    headers = "".join(f"{name}:{value}\n" for name, value in zip(names, values, strict=True))
    # The path arrives escaped, and is escaped once more.
    request = ["POST", quote(path), "&".join(sorted(query.split("&"))), headers, listed, _digest(call.data)]
    summary = "\n".join(["AWS4-HMAC-SHA256", stamp, scope, _digest("\n".join(request).encode())])
    key = f"AWS4{AWS_SECRET}".encode()
    for step in [*scope.split("/"), summary]:
        key = hmac.digest(key, step.encode(), "sha256")
    expect(key.hex() == signature, "The request signature we calculated does not match the signature you provided.")


def _digest(data):
    return hashlib.sha256(data).hexdigest()
