"""What providers say, as each dialect tells it."""

import json
from unittest.mock import ANY

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.dialects import DIALECTS, MODELS, OPENAI, PGEDGE
from tests.support.vendors import INPUT_TOKENS, OUTPUT_TOKENS, Say, chunk

STREAMING_ARGUMENTS = ["anthropic", "bedrock", "openai"]


def piece(index, arguments, call_id=None, name=None):
    return chunk({"tool_calls": [{"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}]})


def test_text_calls_and_tokens(member, vendors, dialect, model, stream):
    exact = '{"id": 9007199254740993}'
    vendors.script(Say('Voilà, "two"\n calls.', [("first", exact), ("second", "")], [("Hm.", "sig-1")]))
    heard = dialect.ask(member, model, stream=stream)
    assert (heard.text, heard.reason, heard.tokens) == (
        'Voilà, "two"\n calls.',
        "tool_use",
        (INPUT_TOKENS, OUTPUT_TOKENS),
    )
    assert [call[1:] for call in heard.calls] == [["first", exact], ["second", "{}"]]
    assert len({call[0] for call in heard.calls}) == 2


@pytest.mark.parametrize(("stop", "reason"), [("max_tokens", "max_tokens"), ("filter", "content_filter")])
def test_why_a_reply_ended(member, vendors, dialect, model, stream, stop, reason):
    vendors.script(Say("Half", stop=stop))
    no_filter = stop == "filter" and model == MODELS["ollama"]
    assert dialect.ask(member, model, stream=stream).reason == ("end_turn" if no_filter else reason)


@pytest.mark.parametrize(
    "pieces",
    [
        [piece(0, '{"table":"item"}', "c1", "t"), piece(0, '{"table":"box"}', "c2", "t")],
        [piece(0, '{"table":"item"}', None, "t"), piece(0, '{"table":"box"}', None, "t")],
        [piece(0, '{"table":"item"}', "c", "t"), piece(1, '{"table":"box"}', "c", "t")],
        [piece(0, '{"table":', "c1", "t"), piece(1, '{"table":', "c2", "t"), piece(0, '"item"}'), piece(1, '"box"}')],
        [
            piece(0, "", "c1"),
            piece(0, '{"table":"item"}', None, "t"),
            piece(1, "", "c2"),
            piece(1, '{"table":"box"}', None, "t"),
        ],
    ],
    ids=["one index", "no ids", "one id", "interleaved", "late names"],
)
def test_parallel_calls_stay_apart(member, vendors, dialect, stream, pieces):
    vendors.script(Say(raw=[*pieces, chunk({}, "stop"), "[DONE]"]))
    heard = dialect.ask(member, MODELS["openai"], stream=stream)
    assert [call[1:] for call in heard.calls] == [["t", ANY]] * 2
    assert [json.loads(call[2]) for call in heard.calls] == [{"table": "item"}, {"table": "box"}]
    assert (heard.reason, len({call[0] for call in heard.calls})) == ("tool_use", 2)


@settings(max_examples=25)
@given(
    values=st.lists(st.text(max_size=12), min_size=1, max_size=4),
    order=st.randoms(use_true_random=False),
    dialect=st.sampled_from(list(DIALECTS.values())),
    size=st.integers(1, 400),
)
def test_calls_survive_any_interleaving_and_any_packets(member, vendors, values, order, dialect, size):
    texts = [json.dumps({"v": value}, ensure_ascii=False) for value in values]
    left = {index: list(text) for index, text in enumerate(texts)}
    chunks = [piece(index, "", f"c{index}", "t") for index in left]
    while left:
        index = order.choice(list(left))
        chunks += [piece(index, left[index].pop(0)), chunk({"content": "é"})]
        left = {index: rest for index, rest in left.items() if rest}
    wire = "".join(f"data: {json.dumps(one, ensure_ascii=False)}\n\n" for one in [*chunks, chunk({}, "stop")]).encode()
    vendors.script(Say(raw=[wire[start : start + size] for start in range(0, len(wire), size)]))
    heard = dialect.ask(member, MODELS["openai"], stream=True)
    assert ([call[2] for call in heard.calls], heard.text) == (texts, "é" * len("".join(texts)))


@pytest.mark.parametrize("provider", STREAMING_ARGUMENTS)
@pytest.mark.parametrize("half", ['{"sql":"DELETE FROM item', ""])
def test_half_a_call_is_never_completed(member, vendors, dialect, provider, stream, half):
    vendors.script(Say("Deleting.", [("run", half)], stop="max_tokens"))
    response = dialect.post(member, MODELS[provider], stream=stream)
    if dialect is PGEDGE and stream:  # whose clients would run it
        assert "cut in the middle of a call" in response.text
        assert "event: done" not in response.text
        return
    heard = dialect.streamed(response) if stream else dialect.whole(response.json())
    assert heard.reason == "max_tokens"
    assert [call[2] for call in heard.calls] == ([half] if stream or dialect is OPENAI else [])


def test_broken_arguments_never_pass_for_an_object(member, vendors, dialect, stream):
    vendors.script(Say(calls=[("run", '{"sql": "DELETE FROM item", "where": ')]))
    response = dialect.post(member, MODELS["openai"], stream=stream)
    assert ("not a JSON object" in response.text) == (dialect is not OPENAI)  # whose arguments are text


def test_a_server_that_counts_nothing_gets_an_estimate(new_user, vendors, recorded):
    vendors.script(Say(raw=[chunk({"content": "word " * 40}), chunk({}, "stop"), "[DONE]"]))
    assert OPENAI.ask(api := new_user(), MODELS["openai"]).tokens[1] == 50
    assert recorded(api)[0].estimated


def test_openrouters_reasoning_details_go_back(member, vendors):
    details = [{"type": "reasoning.text", "index": 0, "format": "f", "text": text} for text in ("One ", "two")]
    details.append({"type": "reasoning.text", "index": 0, "signature": "sig-9"})
    thoughts = [chunk({"reasoning": one.get("text"), "reasoning_details": [one]}) for one in details]
    vendors.script(Say(raw=[*thoughts, piece(0, "{}", "c1", "t"), chunk({}, "tool_calls")]), "Ok.")
    said = OPENAI.post(member, MODELS["openai"]).json()["choices"][0]["message"]
    assert said["reasoning_content"] == "One two"
    messages = [{"role": "user", "content": "Hi"}, said, {"role": "tool", "tool_call_id": "c1", "content": "3"}]
    OPENAI.ask(member, MODELS["openai"], messages=messages)
    whole = {"type": "reasoning.text", "index": 0, "format": "f", "text": "One two", "signature": "sig-9"}
    assert vendors.requests[-1]["messages"][1]["reasoning_details"] == [whole]
