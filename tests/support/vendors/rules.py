"""Rules that several vendors share."""

import base64
import re

MAGIC = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"(?s)RIFF.{4}WEBP",
    "pdf": rb"%PDF-",
}


class Refusal(Exception):
    def __init__(self, message, status=400, code=None):
        self.message, self.status, self.code = message, status, code


def require(condition, *refusal):
    if not condition:
        raise Refusal(*refusal)


def pick(blocks, key):
    return [block[key] for block in blocks if key in block]


def unique(values, what):
    require(len(set(values)) == len(values), f"{what} must be unique: {values}")


def decode(text):
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        raise Refusal(f"invalid base64 data: {text[:20]!r}") from None


def check_media(text, media_type):
    data, magic = decode(text), MAGIC.get(media_type.rpartition("/")[2], b"")
    require(data and re.match(magic, data), f"the data does not match the declared type {media_type}")


def check_tool_names(names):
    for name in names:
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"invalid tool name {name!r}")


def check_exchanges(turns):
    """Each turn is (the ids it calls, the id that each of its blocks answers or None)."""
    unique([one for calls, _ in turns for one in calls], "tool_use ids")
    asked = []
    for calls, answers in [*turns, ([], [])]:
        results = [one for one in answers if one is not None]
        require(set(results) <= set(asked), f"a result without a call: {results}")
        require(sorted(results) == sorted(asked), f"each call needs one result in the next message: {asked}")
        require(answers[: len(results)] == results, "results must come first")
        asked = calls


def check_breakpoints(marks, name):
    require(len(marks) <= 4, f"a maximum of 4 blocks with {name} may be provided, found {len(marks)}")
    lifetimes = [mark.get("ttl", "5m") for mark in marks]
    require(lifetimes == sorted(lifetimes), f"a {name} with ttl 1h must not come after one with ttl 5m")


def check_signature(call, signature):
    issued = ("signature", signature) in call.signed
    require(issued or signature.startswith("sig"), f"invalid signature in thinking block: {signature!r}")


def check_thinking(thinking, max_tokens, temperature, forces_tool):
    if thinking.get("type") == "enabled":
        require(thinking["budget_tokens"] >= 1024, "thinking.budget_tokens must be at least 1024")
        require(thinking["budget_tokens"] < max_tokens, "max_tokens must be greater than thinking.budget_tokens")
        require(temperature in (None, 1), "temperature may only be set to 1 when thinking is enabled")
        require(not forces_tool, "thinking may not be enabled when tool_choice forces tool use")
