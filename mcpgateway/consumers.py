"""The two HTTP doors to the tool registry."""

from typing import Annotated, Any

import msgspec

from accounts.callers import Caller
from accounts.consumers import Consumer
from core.errors import Invalid
from core.wire import Malformed, parse
from mcpgateway import protocol
from mcpgateway.protocol import RpcFailure, RpcReply, RpcRequest
from mcpgateway.registry import call_tool
from mcpgateway.tool import Call


class McpConsumer(Consumer):
    """Send one Model Context Protocol message. A notification gets 202 and no body."""

    rates = ("mcp",)
    request_shape, reply_shape = RpcRequest, RpcReply

    async def handle(self, caller: Caller, body: bytes) -> None:
        try:
            request = parse(body, RpcRequest)
        except Invalid as error:
            code = protocol.PARSE_ERROR if isinstance(error, Malformed) else protocol.INVALID_REQUEST
            return await self.reply(RpcReply("2.0", None, error=RpcFailure(code, str(error))))
        reply = await protocol.answer(caller, request)
        return await self.reply(reply, 200 if reply else 202)


class ToolRequest(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    input: dict[str, Any] | None = None


class ToolReply(msgspec.Struct):
    data: Any
    error: str | None


class ToolConsumer(Consumer):
    """Run one tool. Its own failure is a 200 with `error` set."""

    rates = ("api",)
    request_shape, reply_shape = ToolRequest, ToolReply

    async def handle(self, caller: Caller, body: bytes) -> None:
        request = parse(body, ToolRequest)
        outcome = await call_tool(Call(caller, "rest"), request.name, request.input or {})
        await self.reply(ToolReply(outcome.output, outcome.error))
