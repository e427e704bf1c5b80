"""Puts msgspec types into drf-spectacular's schema, so that both lanes are described by their real types."""

from collections.abc import Callable
from typing import Any

import msgspec
from drf_spectacular.utils import OpenApiParameter

from core.wire import ErrorReply

_REFERENCE = "#/components/schemas/{name}"
_shapes: list[Any] = []
_delete_bodies: dict[str, Any] = {}


def schema(shape: Any) -> dict[str, Any]:
    _shapes.append(shape)
    return msgspec.json.schema_components([shape], ref_template=_REFERENCE)[0][0]


def body(shape: Any) -> dict[str, Any]:
    return {"application/json": schema(shape)}


def body_of_delete[F](path: str, shape: Any) -> Callable[[F], F]:
    """drf-spectacular leaves out the body of a DELETE."""
    _delete_bodies[path] = {"required": True, "content": {"application/json": {"schema": schema(shape)}}}
    return lambda method: method


def fields(shape: type[msgspec.Struct]) -> dict[str, Any]:
    """The schema of each field, for a struct of query parameters."""
    return {field.encode_name: msgspec.json.schema(field.type) for field in msgspec.structs.fields(shape)}


def parameters(shape: type[msgspec.Struct]) -> list[OpenApiParameter]:
    return [OpenApiParameter(name, described) for name, described in fields(shape).items()]


def add_components(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """A post-processing hook: define every type referred to, and give every operation the one error shape."""
    failure = {"description": "What is wrong.", "content": {"application/json": {"schema": schema(ErrorReply)}}}
    for operations in result["paths"].values():
        for operation in operations.values():
            operation["responses"].setdefault("default", failure)
    for path, described in _delete_bodies.items():
        result["paths"][path]["delete"]["requestBody"] = described
    components = msgspec.json.schema_components(_shapes, ref_template=_REFERENCE)[1]
    result["components"].setdefault("schemas", {}).update(components)
    return result
