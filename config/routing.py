"""The hot lane's routes, and their place in the OpenAPI document."""

import inspect
import re
from typing import Any

from django.urls import URLPattern, path

from accounts.consumers import Consumer, Receive, Send
from chats.consumers import StreamConsumer
from core import openapi
from databases.api import SelectConsumer
from mcpgateway.consumers import McpConsumer, ToolConsumer

HOT_LANE: dict[str, type[Consumer]] = {
    "mcp/v1": McpConsumer,
    "mcp": McpConsumer,
    "api/v1/tools/execute": ToolConsumer,
    "api/databases/select": SelectConsumer,
    "api/v1/chats/<uuid:chat_id>/stream": StreamConsumer,
}


def urlpatterns() -> list[URLPattern]:
    return [path(route, consumer.as_asgi()) for route, consumer in HOT_LANE.items()]


async def no_websockets(scope: dict[str, Any], receive: Receive, send: Send) -> None:
    await receive()
    await send({"type": "websocket.close"})


def with_shortcuts(router: Any) -> Any:
    """Takes a bearer call straight to its consumer. The routers would add a twelfth to a small call."""
    fixed = {f"/{route}": consumer for route, consumer in HOT_LANE.items() if "<" not in route}

    async def application(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (kind := fixed.get(scope["path"])):
            consumer = kind(scope, receive, send)
            if b"authorization" in consumer.headers:
                return await consumer.serve()
        return await router(scope, receive, send)  # type: ignore[no-any-return]

    return application


def add_hot_lane(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    for route, consumer in HOT_LANE.items():
        template = re.sub(r"<uuid:(\w+)>", r"{\1}", route)
        shape = consumer.reply_shape
        media_type, schema = ("application/json", openapi.schema(shape)) if shape else ("text/event-stream", {})
        result["paths"].setdefault(f"/{template}", {})["post"] = {
            "operationId": re.sub(r"\W+", "_", template),
            "description": inspect.getdoc(consumer),
            "tags": [consumer.__module__.partition(".")[0]],
            "security": [{"bearer": []}],
            "parameters": [
                {"name": name, "in": "path", "required": True, "schema": {"type": "string", "format": "uuid"}}
                for name in re.findall(r"{(\w+)}", template)
            ],
            "requestBody": {
                "required": True,
                "content": {"application/json": {"schema": openapi.schema(consumer.request_shape)}},
            },
            "responses": {"200": {"description": "Success.", "content": {media_type: {"schema": schema}}}},
        }
    return result
