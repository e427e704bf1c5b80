"""JSON-RPC's messages and error codes."""

from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from core.errors import Invalid
from core.wire import Malformed, parse

type Json = dict[str, Any]

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32601, -32602, -32603
RESOURCE_NOT_FOUND, HEADER_MISMATCH, UNSUPPORTED_REVISION, CANCELLED = -32002, -32020, -32022, -32800


class RpcRequest(msgspec.Struct):
    """Without an id, a notification."""

    jsonrpc: Literal["2.0"]
    method: str
    id: int | str | UnsetType | None = UNSET
    params: dict[str, Any] | None = None

    def cancels(self) -> int | str | None:
        """The id of the request that this notification cancels, if it does."""
        wanted = (self.params or {}).get("requestId") if self.method == "notifications/cancelled" else None
        return wanted if isinstance(wanted, int | str) else None


class _Identified(msgspec.Struct):
    id: int | str


class RpcFailure(msgspec.Struct):
    code: int
    message: str
    data: Any = UNSET


class RpcReply(msgspec.Struct):
    jsonrpc: Literal["2.0"]
    id: int | str | None
    result: dict[str, Any] | UnsetType = UNSET
    error: RpcFailure | UnsetType = UNSET


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Any = UNSET, *, status: int = 200) -> None:
        self.failure, self.status = RpcFailure(code, message, data), status

    def reply(self, request_id: int | str | UnsetType | None = None) -> RpcReply:
        return RpcReply("2.0", None if request_id is UNSET else request_id, error=self.failure)


def read(message: bytes) -> RpcRequest | RpcReply:
    """The request, or else the reply that says why it is none."""
    try:
        return parse(message, RpcRequest)
    except Invalid as error:
        request_id = None
        with suppress(Invalid):
            request_id = parse(message, _Identified).id
        return RpcError(PARSE_ERROR if isinstance(error, Malformed) else INVALID_REQUEST, str(error)).reply(request_id)


def params_of[T](params: Json, shape: type[T]) -> T:
    try:
        return msgspec.convert(params, shape)
    except msgspec.ValidationError as error:
        raise RpcError(INVALID_PARAMS, f"Invalid params: {str(error)[:300]}.") from None
