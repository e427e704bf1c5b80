"""A scripted model on loopback that speaks Anthropic's and OpenAI's wire formats, and enforces their rules."""

import json
import re
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-scripted-0123456789"
INPUT_TOKENS, OUTPUT_TOKENS = 110, 7


@dataclass
class Say:
    """One reply. A `threading.Event` among the text holds the stream until it is set."""

    text: str | list = ""
    calls: list = field(default_factory=list)  # (name, arguments as a dict or as raw text)
    thinking: list = field(default_factory=list)  # (text, signature); text None for a redacted block
    stop: str = "normal"  # or "max_tokens", "error" (inside the stream), "cut" (no ending at all)
    status: int = 200
    raw: list | None = None  # payloads to send as they are

    def pieces(self):
        return re.findall(r"\s*\S+|\s+", self.text) if isinstance(self.text, str) else self.text

    def fragments(self):
        for name, arguments in self.calls:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            yield name, [text[start : start + 9] for start in range(0, len(text), 9)]


def sql(query, **arguments):
    return Say(calls=[("query_database", {"query": query, **arguments})])


class Vendors(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.requests = deque(), []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def script(self, *replies):
        self.replies, self.requests = deque(Say(reply) if isinstance(reply, str) else reply for reply in replies), []

    def settings(self):
        return {
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "TRUNKLINE_OPENAI_MODEL": "scripted-gpt",
        }


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        check, speak = {
            "/v1/messages": (_check_anthropic, _anthropic),
            "/v1/chat/completions": (_check_openai, _openai),
        }[self.path]
        try:
            assert self.headers["Authorization"] == f"Bearer {KEY}", "invalid key"
            check(body)
            assert self.server.replies, "the script has run out"
        except AssertionError as complaint:
            return self._refuse(400, str(complaint))
        reply = self.server.replies.popleft()
        if reply.status != 200:
            return self._refuse(reply.status, reply.text)
        self._begin(200, "text/event-stream")
        for item in reply.raw or speak(reply, len(self.server.requests)):
            if isinstance(item, threading.Event):
                item.wait(30)
                continue
            named = f"event: {item['type']}\n" if speak is _anthropic else ""
            self.wfile.write(f"{named}data: {item if isinstance(item, str) else json.dumps(item)}\n\n".encode())
        return None

    def _begin(self, status, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("x-should-retry", "false")
        self.end_headers()

    def _refuse(self, status, message):
        self._begin(status, "application/json")
        error = {"type": "invalid_request_error", "message": message}
        self.wfile.write(json.dumps({"type": "error", "error": error}).encode())

    def log_message(self, *_):
        pass


def _check_anthropic(body):
    assert body["max_tokens"] > 0
    assert [body["messages"][0]["role"], body["messages"][-1]["role"]] == ["user", "user"], "no prefill"
    assert json.dumps(body).count('"cache_control"') <= 4
    asked = []
    for message in body["messages"]:
        blocks = message["content"]
        assert blocks, "content must not be empty"
        assert all(block["text"].strip() for block in blocks if block["type"] == "text"), "blank text"
        assert all(block["signature"] for block in blocks if block["type"] == "thinking"), "unsigned thinking"
        assert [block.get("tool_use_id") for block in blocks[: len(asked)]] == asked, "results must come first"
        assert sum(block["type"] == "tool_result" for block in blocks) == len(asked), "a result without a call"
        calls = [block for block in blocks if block["type"] == "tool_use"]
        assert all(isinstance(call["input"], dict) and re.fullmatch(r"[\w-]+", call["id"]) for call in calls)
        assert all(re.fullmatch(r"[\w-]{1,64}", call["name"]) for call in calls), "bad tool name"
        asked = [call["id"] for call in calls]


def _anthropic(reply, number):
    usage = {"input_tokens": 10, "cache_creation_input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1}
    yield {"type": "message_start", "message": {"id": "msg_1", "role": "assistant", "content": [], "usage": usage}}
    yield {"type": "ping"}
    blocks = []
    for text, signature in reply.thinking:
        deltas = [{"type": "thinking_delta", "thinking": text}, {"type": "signature_delta", "signature": signature}]
        redacted = ({"type": "redacted_thinking", "data": signature}, [])
        blocks.append(redacted if text is None else ({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if reply.text:
        deltas = [{"type": "text_delta", "text": one} if isinstance(one, str) else one for one in reply.pieces()]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for index, (name, fragments) in enumerate(reply.fragments()):
        block = {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": {}}
        blocks.append((block, [{"type": "input_json_delta", "partial_json": one} for one in fragments]))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta} if isinstance(delta, dict) else delta
        yield {"type": "content_block_stop", "index": index}
    if reply.stop == "error":
        yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    elif reply.stop != "cut":
        reason = reply.stop if reply.stop == "max_tokens" else "tool_use" if reply.calls else "end_turn"
        delta = {"stop_reason": reason, "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": OUTPUT_TOKENS, "input_tokens": None}}
        yield {"type": "message_stop"}


def _check_openai(body):
    assert "max_tokens" not in body, "use max_completion_tokens"
    assert body.get("tools") or "tool_choice" not in body, "tool_choice needs tools"
    asked = []
    for message in body["messages"]:
        if message["role"] == "tool":
            assert message["tool_call_id"] in asked, "a result without a call"
            asked.remove(message["tool_call_id"])
            continue
        assert not asked, "a call without a result"
        assert message["content"] or message.get("tool_calls"), "empty message"
        assert all(re.fullmatch(r"[\w-]{1,64}", c["function"]["name"]) for c in message.get("tool_calls", []))
        asked = [call["id"] for call in message.get("tool_calls", [])]
    assert not asked, "a call without a result"


def chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": [choice], "usage": None}


def _openai(reply, number):
    yield chunk({"role": "assistant", "content": "", "refusal": None})
    for text, _ in reply.thinking:
        yield chunk({"reasoning_content": text})
    for piece in reply.pieces():
        yield chunk({"content": piece}) if isinstance(piece, str) else piece
    for index, (name, fragments) in enumerate(reply.fragments()):
        function = {"name": name, "arguments": ""}
        yield chunk({"tool_calls": [{"index": index, "id": f"call_{number}.{index}", "function": function}]})
        for fragment in fragments:
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": fragment}}]})
    if reply.stop == "error":
        yield {"error": {"message": "Overloaded", "type": "server_error"}}
    elif reply.stop != "cut":
        yield chunk({}, "length" if reply.stop == "max_tokens" else "tool_calls" if reply.calls else "stop")
        yield {"choices": [], "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}}
        yield "[DONE]"
