"""The proxy's three dialects behind one interface, so that a test can put the same question through each."""

import json
from dataclasses import dataclass, field

from tests.support.api import events

MODELS = {
    "anthropic": "anthropic/claude-sonnet-4-6",
    "bedrock": "bedrock/claude-sonnet-4-6",
    "openai": "openai/scripted-gpt",
    "gemini": "gemini/gemini-3-scripted",
    "ollama": "ollama/scripted-llama",
}
SCHEMA = {"type": "object", "properties": {"table": {"type": "string"}}}


@dataclass
class Heard:
    text: str = ""
    calls: list = field(default_factory=list)  # [id, name, arguments as text]
    reason: str | None = None  # None unless it finished
    errors: list = field(default_factory=list)
    tokens: tuple = ()


class Dialect:
    def post(self, api, model, question="Hello?", *, stream=False, **fields):
        return api.post(self.path(stream), json=self.body(model, question, stream) | fields)

    def ask(self, api, model, *, stream=False, **fields):
        response = self.post(api, model, stream=stream, **fields)
        assert response.status_code == 200, response.text
        return self.streamed(response) if stream else self.whole(response.json())


class OpenAI(Dialect):
    REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}

    def path(self, stream):
        return "/v1/chat/completions"

    def body(self, model, question, stream):
        usage = {"stream_options": {"include_usage": True}} if stream else {}
        return {"model": model, "messages": [{"role": "user", "content": question}], "stream": stream, **usage}

    def error(self, body):
        assert set(body["error"]) == {"message", "type", "code", "param"}
        return body["error"]["message"]

    def whole(self, body):
        (choice,) = body["choices"]
        calls = [[one["id"], *one["function"].values()] for one in choice["message"].get("tool_calls", [])]
        reason = self.REASONS.get(choice["finish_reason"], choice["finish_reason"])
        return Heard(choice["message"]["content"] or "", calls, reason, [], _tokens(body["usage"]))

    def streamed(self, response):
        heard = Heard()
        payloads = [line[6:] for line in response.iter_lines() if line.startswith("data: ")]
        for chunk in map(json.loads, payloads[:-1] if payloads[-1] == "[DONE]" else payloads):
            assert not heard.errors, "an error must be the last event"
            if "error" in chunk:
                heard.errors.append(self.error(chunk))
            heard.tokens = _tokens(chunk["usage"]) if chunk.get("usage") else heard.tokens
            for choice in chunk.get("choices", []):
                heard.text += choice["delta"].get("content", "")
                heard.reason = self.REASONS.get(choice["finish_reason"], choice["finish_reason"]) or heard.reason
                for call in choice["delta"].get("tool_calls", []):
                    if "id" in call:
                        heard.calls.append([call["id"], call["function"]["name"], ""])
                    heard.calls[call["index"]][2] += call["function"]["arguments"]
        assert (payloads[-1] == "[DONE]") == bool(heard.reason)
        return heard


class Anthropic(Dialect):
    def path(self, stream):
        return "/v1/messages"

    def body(self, model, question, stream):
        return {"model": model, "messages": [{"role": "user", "content": question}], "max_tokens": 50, "stream": stream}

    def error(self, body):
        assert (body["type"], set(body["error"])) == ("error", {"type", "message"})
        return body["error"]["message"]

    def _ended(self, heard, reason, usage):
        read = sum(count for name, count in usage.items() if name.endswith("input_tokens"))
        heard.reason, heard.tokens = reason.replace("refusal", "content_filter"), (read, usage["output_tokens"])
        return heard

    def whole(self, body):
        calls = [[b["id"], b["name"], json.dumps(b["input"])] for b in body["content"] if b["type"] == "tool_use"]
        text = "".join(block.get("text", "") for block in body["content"])
        return self._ended(Heard(text, calls), body["stop_reason"], body["usage"])

    def streamed(self, response):
        heard, blocks, inside = Heard(), 0, None
        for name, data in events(response):
            assert not heard.errors, "an error must be the last event"
            assert name == data["type"]
            if name == "error":
                heard.errors.append(self.error(data))
            elif name == "content_block_start":
                assert (inside, data["index"]) == (None, blocks)
                blocks, inside = blocks + 1, data["index"]
                if (block := data["content_block"])["type"] == "tool_use":
                    heard.calls.append([block["id"], block["name"], ""])
            elif name == "content_block_stop":
                inside = None
            elif name == "content_block_delta":
                assert data["index"] == inside
                heard.text += data["delta"].get("text", "")
                if "partial_json" in data["delta"]:
                    heard.calls[-1][2] += data["delta"]["partial_json"]
            elif name == "message_delta":
                self._ended(heard, data["delta"]["stop_reason"], data["usage"])
        assert (name == "message_stop") == bool(heard.reason)
        return heard


class PgEdge(Dialect):
    def path(self, stream):
        return "/api/llm/v1/chat/stream" if stream else "/api/llm/v1/chat"

    def body(self, model, question, stream):
        provider, _, name = model.partition("/")
        message = {"role": "user", "content": [{"type": "text", "text": question}]}
        return {"provider": provider, "model": name, "messages": [message]}

    def error(self, body):
        assert list(body) == ["error"]
        return body["error"]

    def whole(self, body):
        uses = [block["tool_use"] for block in body["content"] if block["type"] == "tool_use"]
        calls = [[use["id"], use["name"], json.dumps(use["input"])] for use in uses]
        text = "".join(block.get("text", "") for block in body["content"])
        return Heard(text, calls, body["stop_reason"], [], _tokens(body["usage"]))

    def streamed(self, response):
        heard = Heard()
        for name, data in events(response):
            assert not heard.errors and not heard.reason, "done or error must be the last event"
            if name == "error":
                heard.errors.append(self.error(data))
            elif name == "done":
                heard.reason, heard.tokens = data["finish_reason"], _tokens(data["usage"])
                assert data.get("stop_reason", "end_turn") in ("end_turn", "tool_use")
                assert (data.get("stop_reason") == "tool_use") == (heard.reason == "tool_use")
            elif data["type"] == "tool_use_start":
                assert data["tool_use"]["input"] is None
                heard.calls.append([data["tool_use"]["id"], data["tool_use"]["name"], ""])
            elif data["type"] == "tool_use_delta":
                heard.calls[-1][2] += data["partial"]
            heard.text += data.get("text", "")
        return heard


def _tokens(usage):
    assert usage["total_tokens"] == usage["prompt_tokens"] + usage["completion_tokens"]
    return usage["prompt_tokens"], usage["completion_tokens"]


OPENAI, ANTHROPIC, PGEDGE = OpenAI(), Anthropic(), PgEdge()
DIALECTS = {"openai": OPENAI, "anthropic": ANTHROPIC, "pgedge": PGEDGE}
