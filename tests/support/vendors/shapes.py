"""Checks JSON against the SDKs' own types, so that the allowed fields follow the installed versions."""

from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.alias_generators import to_camel
from typing_extensions import get_type_hints, is_typeddict

from .rules import Refusal

SCALARS = {str: [str], bytes: [str], int: [int], float: [int, float], bool: [bool], NoneType: [NoneType]}


class Mismatch(Refusal):
    def __init__(self, path, complaint, near=False):
        super().__init__(f"{'.'.join(map(str, path)) or 'body'}: {complaint}")
        self.rank = len(path), near  # among a union's failures, the one that got furthest names the cause


class Shapes:
    """`amended` maps a type to the fields that the service adds to it, or (with None) lacks."""

    def __init__(self, amended=None, *, protobuf=False, ignore_unknown=False):
        self.amended, self.protobuf, self.ignore_unknown = amended or {}, protobuf, ignore_unknown

    def check(self, value, hint, path=()):
        """Return the value with its fields spelled as the SDK spells them, and without nulls."""
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if origin in (Any, object):
            return value
        if origin in (Annotated, Required, NotRequired):
            return self.check(value, arguments[0], path)
        if origin in (Union, UnionType):
            return self._either(value, arguments, path)
        if origin is Literal:
            if value not in arguments:
                raise Mismatch(path, f"unexpected value {value!r:.60}")
        elif origin in SCALARS:
            _expect(value, SCALARS[origin], path)
        elif is_typeddict(origin) or issubclass(origin, BaseModel):
            return self._record(_expect(value, [dict], path), origin, path)
        elif issubclass(origin, Enum):
            if str(value).upper() not in origin.__members__:
                raise Mismatch(path, f"unexpected value {value!r:.60}", near=True)
        elif issubclass(origin, Mapping):
            items = _expect(value, [dict], path).items()
            return {key: self.check(one, arguments[1], (*path, key)) for key, one in items}
        elif issubclass(origin, Iterable) and arguments:
            items = enumerate(_expect(value, [list], path))
            return [self.check(one, arguments[0], (*path, index)) for index, one in items]
        else:
            raise Mismatch(path, f"unexpected value {value!r:.60}")  # a type that JSON lacks, such as a path
        return value

    def _either(self, value, options, path):
        failures = []
        for option in [one for one in options if _tagged(value, one)] or options:
            try:
                return self.check(value, option, path)
            except Mismatch as failure:
                failures.append(failure)
        raise max(failures, key=lambda failure: failure.rank)

    def _record(self, value, kind, path):
        fields = _fields(kind) | self.amended.get(kind, {})
        names = {to_camel(name): name for name in fields} if self.protobuf else {}
        for key, hint in fields.items():
            if get_origin(hint) is Required and key not in {names.get(one, one) for one in value}:
                raise Mismatch((*path, key), "field required")
        checked = {}
        # The tag goes first: under a wrong one, complaints about other fields would mislead.
        for key in sorted(value, key=lambda key: key not in ("type", "role")):
            name = names.get(key, key)
            if fields.get(name) is None:
                if not self.ignore_unknown:
                    raise Mismatch((*path, key), "unknown field", near=True)
            elif (one := self.check(value[key], fields[name], (*path, key))) is not None:
                checked[name] = one
        return checked


def _expect(value, types, path):
    if type(value) not in types:
        raise Mismatch(path, f"expected {types[-1].__name__}, got {value!r:.60}")
    return value


@cache
def _fields(kind):
    if is_typeddict(kind):
        return get_type_hints(kind, include_extras=True)
    kind.model_rebuild()  # resolves forward references
    return {
        name: Required[one.annotation] if one.is_required() else one.annotation
        for name, one in kind.model_fields.items()
        if "not supported in Gemini API" not in " ".join((one.description or "").split())  # Vertex AI's alone
    }


def _tagged(value, option):
    """Whether the value's `type` or `role` names this member of a union. A plain dict answers to any tag."""
    if not (isinstance(value, dict) and is_typeddict(option)):
        return isinstance(value, dict) and get_origin(option) is dict
    tags = [(value.get(key), _fields(option).get(key)) for key in ("type", "role")]
    return any(tag in get_args(inner) for tag, hint in tags for inner in get_args(hint))
