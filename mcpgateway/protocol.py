"""MCP's JSON-RPC methods. Nothing is kept between requests, so any worker can answer any of them."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

import msgspec
from django.conf import settings
from msgspec import UNSET, UnsetType

from accounts.callers import Caller
from mcpgateway import registry
from mcpgateway.tool import Call

REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS = -32700, -32600, -32601, -32602

type Json = dict[str, Any]


class RpcRequest(msgspec.Struct):
    """Without an id, a notification."""

    jsonrpc: Literal["2.0"]
    method: str
    id: int | str | UnsetType | None = UNSET
    params: dict[str, Any] | None = None


class RpcFailure(msgspec.Struct):
    code: int
    message: str


class RpcReply(msgspec.Struct):
    jsonrpc: Literal["2.0"]
    id: int | str | None
    result: dict[str, Any] | UnsetType = UNSET
    error: RpcFailure | UnsetType = UNSET


class RpcError(Exception):
    def __init__(self, code: int, message: str) -> None:
        self.failure = RpcFailure(code, message)


async def answer(caller: Caller, request: RpcRequest) -> RpcReply | None:
    if request.id is UNSET:
        return None
    try:
        if (method := _METHODS.get(request.method)) is None:
            raise RpcError(METHOD_NOT_FOUND, f"Method not found: {request.method[:100]}")
        return RpcReply("2.0", request.id, await method(caller, request.params or {}))
    except RpcError as error:
        return RpcReply("2.0", request.id, error=error.failure)


async def _initialize(caller: Caller, params: Json) -> Json:
    asked = params.get("protocolVersion")
    return {
        "protocolVersion": asked if asked in REVISIONS else REVISIONS[-1],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "trunkline", "version": settings.VERSION},
    }


async def _ping(caller: Caller, params: Json) -> Json:
    return {}


async def _list_tools(caller: Caller, params: Json) -> Json:
    return {
        "tools": [
            {
                "name": tool.name,
                "description": tool.description,
                "inputSchema": tool.input_schema,
                "annotations": {"readOnlyHint": True, "openWorldHint": False},
            }
            for tool in registry.available(caller)
        ]
    }


async def _call_tool(caller: Caller, params: Json) -> Json:
    name, arguments = params.get("name"), params.get("arguments") or {}
    if not isinstance(name, str) or not isinstance(arguments, dict):
        raise RpcError(INVALID_PARAMS, "tools/call takes a string `name` and an object `arguments`.")
    outcome = await registry.call_tool(Call(caller, "mcp"), name, arguments)
    content = [{"type": "text", "text": outcome.text()}]
    return {"content": content, "isError": True} if outcome.error else {"content": content}


_METHODS: dict[str, Callable[[Caller, Json], Awaitable[Json]]] = {
    "initialize": _initialize,
    "ping": _ping,
    "tools/list": _list_tools,
    "tools/call": _call_tool,
}
