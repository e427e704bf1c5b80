"""MCP's revisions. The older ones shake hands; in the stateless one each request carries an envelope."""

import base64
import re
from collections.abc import Mapping

from django.conf import settings

from mcpgateway.rpc import HEADER_MISMATCH, INVALID_PARAMS, UNSUPPORTED_REVISION, Json, RpcError, RpcRequest

HANDSHAKING = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS = ("2026-07-28",)

_REVISION, _CAPABILITIES = "io.modelcontextprotocol/protocolVersion", "io.modelcontextprotocol/clientCapabilities"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_CACHEABLE = {
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
}
_HANDSHAKING_HEADERS = {None, *map(str.encode, HANDSHAKING)}


def server_info() -> Json:
    return {"name": "trunkline", "version": settings.VERSION}


def is_stateless(request: RpcRequest, headers: Mapping[bytes, bytes]) -> bool:
    """Raises if the request means to be, but its envelope or its headers are wrong."""
    meta = request.params and request.params.get("_meta")
    meta = meta if isinstance(meta, dict) else {}
    announced = headers.get(b"mcp-protocol-version")
    if _REVISION not in meta and request.method != "server/discover":
        # A handshake may offer any revision, since its answer settles which one is used.
        if announced in _HANDSHAKING_HEADERS or (request.method == "initialize" and announced != STATELESS[0].encode()):
            return False
        _require_supported((announced or b"").decode("latin-1"))
    if missing := [key for key in (_REVISION, _CAPABILITIES) if key not in meta]:
        raise RpcError(INVALID_PARAMS, f"params._meta lacks {' and '.join(missing)}.", status=400)
    for name, value in routing(request).items():
        if _unwrapped(headers.get(name.encode())) != value:
            raise RpcError(HEADER_MISMATCH, f"The {name} header is missing, or differs from the body.", status=400)
    _require_supported(meta[_REVISION])
    return True


def routing(request: RpcRequest) -> dict[str, str]:
    """The headers in which a stateless request repeats its body, for the sake of gateways."""
    params = request.params or {}
    if not isinstance(meta := params.get("_meta"), dict) or _REVISION not in meta:
        return {}
    headers = {"mcp-protocol-version": str(meta[_REVISION]), "mcp-method": request.method}
    name = params.get(_NAMED_BY.get(request.method, ""))
    return headers | {"mcp-name": name} if isinstance(name, str) else headers


def wrapped(value: str) -> str:
    plain = re.fullmatch(r"[!-~]+", value) and not value.startswith("=?base64?")
    return value if plain else f"=?base64?{base64.b64encode(value.encode()).decode()}?="


def _unwrapped(header: bytes | None) -> str | None:
    try:
        if header and (match := re.fullmatch(rb"=\?base64\?(.*)\?=", header)):
            return base64.b64decode(match[1], validate=True).decode()
        return None if header is None else header.decode()
    except ValueError:
        return None


def _require_supported(revision: object) -> None:
    if revision not in STATELESS:
        data = {"supported": [*STATELESS], "requested": str(revision)}
        raise RpcError(UNSUPPORTED_REVISION, "Unsupported protocol version", data, status=400)


def stamped(method: str, result: Json) -> Json:
    """Every result depends on who asks and on grants that can change, so none may be shared or kept."""
    cache = {"ttlMs": 0, "cacheScope": "private"} if method in _CACHEABLE else {}
    return result | cache | {"resultType": "complete", "_meta": {"io.modelcontextprotocol/serverInfo": server_info()}}
