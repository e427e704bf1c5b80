"""How a client asks each of the proxy's APIs, and reads its replies."""

import json


def events(stream):
    """The JSON of each server-sent event."""
    return [json.loads(line[5:]) for line in stream.split("\n") if line.startswith("data:") and "[DONE]" not in line]


class Dialect:
    # The proper ending of a whole reply and of a stream, as Lua patterns.
    ending = '"stop_reason": ?"end_turn"'
    stream_ending: str
    last_event: bytes  # found only in a finished stream

    def __init__(self, model):
        self.model = model

    def body(self, turns, stream):
        messages = [{"role": role, "content": text} for role, text in turns]
        return {"model": self.model, "max_tokens": 4096, "stream": stream, "messages": messages}

    def text(self, reply, stream):
        return "".join(map(self.delta, events(reply))) if stream else self.whole(json.loads(reply))

    def whole(self, reply):
        return "".join(block["text"] for block in reply["content"])


class OpenAI(Dialect):
    ending = '"finish_reason": ?"stop"'
    stream_ending = f"{ending}.*\ndata: %[DONE%]\n\n$"
    last_event = b"data: [DONE]"

    def path(self, stream):
        return "/v1/chat/completions"

    def whole(self, reply):
        return reply["choices"][0]["message"]["content"]

    def delta(self, event):
        return "".join(choice["delta"].get("content") or "" for choice in event["choices"])


class Anthropic(Dialect):
    stream_ending = f"{Dialect.ending}.*\nevent: message_stop\ndata: %b{{}}\n\n$"
    last_event = b"event: message_stop"

    def path(self, stream):
        return "/v1/messages"

    def delta(self, event):
        return event["delta"]["text"] if event["type"] == "content_block_delta" else ""


class PgEdge(Dialect):
    stream_ending = "\nevent: done\ndata: %b{}\n\n$"
    last_event = b"event: done"

    def path(self, stream):
        return "/api/llm/v1/chat/stream" if stream else "/api/llm/v1/chat"

    def body(self, turns, stream):
        provider, model = self.model.split("/")
        messages = [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in turns]
        return {"provider": provider, "model": model, "messages": messages}

    def delta(self, event):
        return event["text"] if event["type"] == "text" else ""
