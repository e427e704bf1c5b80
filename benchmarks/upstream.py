"""A mock vendor that speaks OpenAI's and Anthropic's formats, and costs next to nothing beside a proxy.

The last message picks the reply. `mock:CHUNKS:MESSAGES:KEY` is answered at once, provided that the request still has
that many messages. `mock:paced:CHUNKS` is streamed at PACE chunks a second, each with its number and its send time.
`mock:sql:KEY` in a chat's question makes it call a tool first.
"""

import argparse
import asyncio
import functools
import itertools
import json
import random
import re
import time

import httptools
import msgspec
import uvloop

BLANK = "#" * 12  # stands for the key, in bytes that are made once
PACE = 20
_MARKER = re.compile(rb"mock:(?:paced:(\d+)|(\d+):(\d+):(\d{12}))")
_CHAT = re.compile(rb"mock:sql:(\d+)")
_WORDS = 'the orders table grew by 12% in March, mostly from "returning" customers — see `sales.region`.\n'.split(" ")
_STAMP = b"#" * 26  # stands for a paced chunk's text
_LAST_CHUNK = b"0\r\n\r\n"


def pieces(count, key=BLANK):
    """A reply's text, chunk by chunk. No two are alike, since LiteLLM aborts a stream that repeats itself."""
    words = zip(range(1, count - 1), itertools.cycle(_WORDS))
    return [f"Begin {key}", *(f" {number} {word}" for number, word in words), f" End {key}"]


def _json(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


class OpenAI:
    def __init__(self, model, with_usage):
        self._with_usage = with_usage
        self._envelope = {
            "id": "chatcmpl-C9x4TqLm2VbN7rKd0sHfYw3ZpAe1u",
            "object": "chat.completion.chunk",
            "created": 1767225600,
            "model": model,
            "service_tier": "default",
            "system_fingerprint": "fp_560af6e559",
        }

    def whole(self, text, tokens):
        message = {"role": "assistant", "content": text, "refusal": None, "annotations": []}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
        return self._envelope | {"object": "chat.completion", "choices": [choice], "usage": self._usage(tokens)}

    def opening(self):
        return [self._delta({"role": "assistant", "content": "", "refusal": None})]

    def text(self, piece):
        return self._delta({"content": piece})

    def closing(self, tokens):
        usage = [self._event([], self._usage(tokens))] if self._with_usage else []
        return [self._delta({}, "stop"), *usage, "data: [DONE]"]

    def _delta(self, delta, finish=None):
        return self._event([{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}])

    def _event(self, choices, usage=None):
        extra = {"usage": usage} if self._with_usage else {}
        padding = random.randbytes(random.randint(1, 7)).hex()
        return f"data: {_json(self._envelope | {'choices': choices, **extra, 'obfuscation': padding})}"

    def _usage(self, tokens):
        return {
            "prompt_tokens": 25,
            "completion_tokens": tokens,
            "total_tokens": 25 + tokens,
            "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
        }


class Anthropic:
    def __init__(self, model, _with_usage):
        self._envelope = {"id": "msg_01Xq7VbN2rKd9sHfYw3ZpAe4", "type": "message", "role": "assistant", "model": model}

    def whole(self, text, tokens):
        return self._message([{"type": "text", "text": text}], "end_turn", tokens)

    def opening(self):
        return [
            self._event("message_start", message=self._message([], None, 1)),
            self._event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
            self._event("ping"),
        ]

    def text(self, piece):
        return self._event("content_block_delta", index=0, delta={"type": "text_delta", "text": piece})

    def closing(self, tokens):
        stop = {"stop_reason": "end_turn", "stop_sequence": None}
        return [
            self._event("content_block_stop", index=0),
            self._event("message_delta", delta=stop, usage=self._usage(tokens)),
            self._event("message_stop"),
        ]

    def _message(self, content, stop, tokens):
        rest = {"content": content, "stop_reason": stop, "stop_sequence": None, "usage": self._usage(tokens)}
        return self._envelope | rest

    def _event(self, kind, **fields):
        return f"event: {kind}\ndata: {_json({'type': kind, **fields})}"

    def _usage(self, tokens):
        cache = {"cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
        return {"input_tokens": 25, **cache, "output_tokens": tokens}


def _head(status, content_type, framing):
    return f"HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\n{framing}\r\n\r\n".encode()


def _whole(status, value):
    body = _json(value).encode()
    return _head(status, "application/json", f"Content-Length: {len(body)}") + body


def _chunks(*events):
    """Each event is an HTTP chunk of its own, as the vendors send them."""
    return b"".join(b"%x\r\n%b\n\n\r\n" % (len(event) + 2, event) for event in map(str.encode, events))


_STREAM_HEAD = _head("200 OK", "text/event-stream; charset=utf-8", "Transfer-Encoding: chunked")
_VENDORS = {b"/v1/chat/completions": OpenAI, b"/v1/messages": Anthropic}


@functools.cache
def _instant(vendor, model, with_usage, stream, count):
    """A response's bytes, split where the key goes."""
    speaker, texts = vendor(model, with_usage), pieces(count)
    if stream:
        events = [*speaker.opening(), *map(speaker.text, texts), *speaker.closing(count)]
        response = _STREAM_HEAD + _chunks(*events) + _LAST_CHUNK
    else:
        response = _whole("200 OK", speaker.whole("".join(texts), count))
    return response.split(BLANK.encode())


@functools.cache
def _paced(vendor, model, with_usage, count):
    """A stream's start, one chunk split where its text goes, and its end."""
    speaker = vendor(model, with_usage)
    chunk = _chunks(speaker.text(_STAMP.decode())).split(_STAMP)
    return _STREAM_HEAD + _chunks(*speaker.opening()), chunk, _chunks(*speaker.closing(count)) + _LAST_CHUNK


class _Request(msgspec.Struct):
    model: str
    messages: list[msgspec.Raw]
    stream: bool = False
    stream_options: dict = {}
    tools: list[msgspec.Raw] = []


def _chat_step(request, key):
    """A question gets a few words and a query, and anything else 20 chunks."""
    if not request.tools or b'"role":"tool"' in bytes(request.messages[-1]):
        return BLANK.encode().join(_instant(OpenAI, request.model, True, True, 20))
    speaker, arguments = OpenAI(request.model, True), _json({"query": f"SELECT {int(key)}"})
    call = {"index": 0, "id": f"call_{int(key)}", "function": {"name": "query_database", "arguments": arguments}}
    events = [*speaker.opening(), speaker.text("Let me look."), speaker._delta({"tool_calls": [call]})]
    return _STREAM_HEAD + _chunks(*events, *speaker.closing(20)) + _LAST_CHUNK


class _Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpRequestParser(self)

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_message_begin(self):
        self._url, self._body = b"", []

    def on_url(self, url):
        self._url += url

    def on_body(self, body):
        self._body.append(body)

    def on_message_complete(self):
        try:
            self._answer(_VENDORS[self._url.partition(b"?")[0]], b"".join(self._body))
        except (LookupError, ValueError, msgspec.MsgspecError) as error:
            refusal = {"type": "invalid_request_error", "message": f"The mock refuses: {error!r}"}
            self._transport.write(_whole("400 Bad Request", {"type": "error", "error": refusal}))

    def _answer(self, vendor, body):
        request = msgspec.json.decode(body, type=_Request)
        style = vendor, request.model, request.stream_options.get("include_usage", False)
        if keys := _CHAT.findall(body):
            return self._transport.write(_chat_step(request, keys[-1]))
        paced, count, messages, key = _MARKER.findall(request.messages[-1])[0]
        if paced:
            start, chunk, end = _paced(*style, int(paced))
            self._transport.write(start)
            self._tick(chunk, end, 0, int(paced), self._loop.time())
        elif len(request.messages) < int(messages):
            raise ValueError("some of the history is missing")
        else:
            self._transport.write(key.join(_instant(*style, request.stream, int(count))))
        return None

    def _tick(self, chunk, end, number, count, started):
        if self._transport.is_closing():
            return
        if number == count:
            self._transport.write(end)
            return
        self._transport.write((b" %05d@%019d" % (number, time.monotonic_ns())).join(chunk))
        self._loop.call_at(started + (number + 1) / PACE, self._tick, chunk, end, number + 1, count, started)


async def _serve(port):
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    uvloop.run(_serve(parser.parse_args().port))
