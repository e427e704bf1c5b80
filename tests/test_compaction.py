"""POST /api/chat/compact, and the same compaction inside a chat turn."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmproxy.models import ModelEntry
from tests.support.api import unique
from tests.support.dialects import MODELS, PGEDGE
from tests.support.processes import eventually
from tests.support.vendors import Say, sql

CORRECTION = "Actually, revenue means net of refunds."
FACT = "The invoice table has the columns id and total."
ROWS = "id\tname\n" + "1\tan ordinary row\n" * 200


def compact(api, messages, max_tokens=0, recent_window=1, keep_anchors=True, **options):
    body = {
        "messages": messages,
        "max_tokens": max_tokens,
        "recent_window": recent_window,
        "keep_anchors": keep_anchors,
    }
    return (
        api.post("/api/chat/compact", json=body | ({"options": options} if options else {})).raise_for_status().json()
    )


def said(role, text):
    return {"role": role, "content": [{"type": "text", "text": text}]}


def calls(*ids, name="query_database"):
    uses = [{"id": one, "name": name, "input": {"query": "SELECT * FROM item"}} for one in ids]
    return {"role": "assistant", "content": [{"type": "tool_use", "tool_use": use} for use in uses]}


def result(call_id, text=ROWS):
    return {"role": "tool", "content": [{"type": "tool_result", "tool_use_id": call_id, "text": text}]}


def chatter(count):
    return [said(["user", "assistant"][at % 2], f"Some plain words about number {at}. " * 3) for at in range(count)]


def blocks(message, kind):
    return [block for block in message["content"] if not isinstance(block, str) and block["type"] == kind]


def assert_paired(messages):
    waiting = []
    for message in messages:
        for block in blocks(message, "tool_result"):
            waiting.remove(block["tool_use_id"])
        if uses := blocks(message, "tool_use"):
            assert not waiting
            waiting = [block.get("tool_use", block)["id"] for block in uses]
        elif message["role"] == "assistant":
            assert not waiting
    assert not waiting


def tokens(messages):
    """The default counter, as the manual gives it."""

    def size(block):
        use = block.get("tool_use", block)
        if block["type"] == "tool_use":
            return len(use["name"] + json.dumps(use["input"], separators=(",", ":")))
        return len(block.get("text", block.get("content")).encode())

    sizes = [
        len(m["content"].encode()) if isinstance(m["content"], str) else sum(map(size, m["content"])) for m in messages
    ]
    return sum(10 + -(-one // 4) for one in sizes)


texts = st.builds(
    str.__mul__, st.sampled_from(["ok ", "été ", "Why? ", CORRECTION, FACT, "row\n"]), st.integers(1, 150)
)


@st.composite
def histories(draw):
    form = draw(st.sampled_from(["strings", "pgedge", "anthropic"]))
    messages = []
    for step in range(draw(st.integers(0, 12))):
        role = draw(st.sampled_from(["user", "assistant", "system", "tool"]))
        if form == "strings":
            messages.append({"role": role, "content": draw(texts)})
        elif role != "tool":
            messages.append(said(role, draw(texts)))
        else:
            ids = [f"t{step}-{at}" for at in range(draw(st.integers(1, 3)))]
            asked = calls(*ids)
            results = [
                result(one, draw(texts)) for one in draw(st.lists(st.sampled_from([*ids, "stray"]), unique=True))
            ]
            if form == "anthropic":
                asked["content"] = [{"type": "tool_use", **block["tool_use"]} for block in asked["content"]]
                flat = [{**block, "content": block.pop("text")} for one in results for block in one["content"]]
                flat = [{key: value for key, value in block.items() if key != "text"} for block in flat]
                results = [{"role": "user", "content": flat}] if flat else []
            messages += [said("assistant", "Looking."), asked, *results]
    messages.append({"role": "user", "content": "Last?"} if form == "strings" else said("user", "Last?"))
    return [message | {"at": at} for at, message in enumerate(messages)]


flags = st.fixed_dictionaries(
    {},
    optional=dict.fromkeys(
        ["preserve_tool_results", "preserve_schema_info", "enable_summarization", "keep_anchors"], st.booleans()
    ),
)


@settings(max_examples=400)
@given(histories(), st.integers(1, 3000), st.integers(1, 6), flags)
def test_any_history_at_any_size(root, messages, max_tokens, window, options):
    reply = compact(root, messages, max_tokens, window, **options)
    kept, info = reply["messages"], reply["compaction_info"]
    places = [message["at"] for message in kept if "at" in message]
    assert_paired(kept)
    assert next(message["role"] for message in kept if message["role"] != "system") == "user"
    assert {type(message["content"]) for message in kept} == {type(messages[0]["content"])}
    assert places == sorted(set(places))
    for recent in messages[-window:]:
        assert recent in kept or ("stray" in str(recent) and recent["at"] in places)

    assert (reply["token_estimate"], info["tokens_saved"]) == (tokens(kept), tokens(messages) - tokens(kept))
    assert (info["original_count"], info["compacted_count"]) == (len(messages), len(kept))
    assert (info["dropped_count"], info["added_count"]) == (len(messages) - len(places), len(kept) - len(places))
    assert info["fits"] == (tokens(kept) <= max_tokens) == ("warnings" not in reply)
    if info["fits"]:
        assert compact(root, kept, max_tokens, window, **options)["messages"] == kept
    else:  # the window alone does not fit, with the call and the opening that it cannot stand without
        start = max(0, len(messages) - window)
        while start and blocks(messages[start], "tool_result"):
            start -= 1
        assert compact(root, messages[start:], 10**6, window, **options)["token_estimate"] > max_tokens


@pytest.mark.parametrize("window", range(1, 6))
@pytest.mark.parametrize("answered", [True, False])
def test_calls_and_results_stay_or_go_together(root, vendors, window, answered):
    results = [result("t1"), result("t2")] if answered else []
    messages = [said("user", "Count."), calls("t1", "t2"), *results, said("assistant", "Two."), said("user", "Sure?")]
    for _ in range(2):
        messages = compact(root, messages, 60, window)["messages"]
        assert_paired(messages)
        assert ("was interrupted" in str(messages)) == (not answered and "t1" in str(messages))
    vendors.script("Yes.")
    assert PGEDGE.ask(root, MODELS["bedrock"], messages=messages).text == "Yes."


def test_what_fits_comes_back_as_it_is(root):
    messages = [said("user", "Hi") | {"timestamp": 1}, calls("still-running")]
    reply = compact(root, messages)
    assert (reply["messages"], reply["compaction_info"]["compression_ratio"]) == (messages, 1)


def test_old_results_shrink_before_anything_is_dropped(root):
    messages = [one for call in "abc" for one in (said("user", "And?"), calls(call), result(call))] + chatter(1)
    reply = compact(root, messages, tokens(messages) - 1000, enable_analytics=True)
    assert ["left out" in block["text"] for one in reply["messages"] for block in blocks(one, "tool_result")] == [
        True,
        True,
        False,
    ]
    assert (reply["compaction_info"]["dropped_count"], reply["analytics"]["shrunk_results"]) == (0, 2)
    assert reply["analytics"]["original_tokens"] == tokens(messages)
    assert "analytics" not in compact(root, messages, 100)


@settings(max_examples=30)
@given(st.integers(1, 40), st.integers(0, 40), st.integers(250, 900), st.booleans())
def test_anchors_are_kept(root, before, after, max_tokens, buried):
    padding = "Some plain words. " * 300 * buried
    anchors = [said("user", f"{padding}{CORRECTION} {padding}"), said("assistant", FACT)]
    reply = compact(root, [*chatter(2 * before), *anchors, *chatter(2 * after + 1)], max_tokens)
    assert (CORRECTION in str(reply["messages"]), anchors[1] in reply["messages"]) == (True, True)
    assert reply["messages"][0] == chatter(1)[0]
    assert reply["compaction_info"]["anchor_count"] == (3 if reply["compaction_info"]["tokens_saved"] else 0)


@pytest.mark.parametrize(
    ("option", "old"),
    [
        ({"keep_anchors": True}, [said("user", CORRECTION)]),
        ({"preserve_schema_info": True}, [calls("s", name="get_schema_info"), result("s", "TABLE item (id) " * 40)]),
        ({"preserve_tool_results": True}, [calls("q"), result("q", "250")]),
        ({"min_important_messages": 1}, [said("assistant", "Warning: March is incomplete.")]),
    ],
)
def test_each_option_keeps_what_it_says(root, option, old):
    messages, base = [*chatter(3), *old, *chatter(41)], {"keep_anchors": False, "enable_analytics": False}
    assert old[-1] in compact(root, messages, 500, **base | option)["messages"]
    assert old[-1] not in compact(root, messages, 500, **base)["messages"]


def test_counters_differ(root):
    message = [{"role": "user", "content": "x" * 3420}]
    counts = [
        compact(root, message, token_counter_type=name)["token_estimate"]
        for name in ("generic", "openai", "anthropic", "ollama", "other")
    ]
    assert counts == [865, 859, 905, 763, 865]


def test_the_summary_by_rule(root):
    messages = [*chatter(2), said("user", "Which items sold best in the spring?"), calls("q"), result("q"), *chatter(1)]
    reply = compact(root, messages, 140, enable_summarization=True)
    assert (reply["summary"]["tables"], reply["summary"]["tools"]) == (["item"], ["query_database"])
    assert reply["summary"]["topics"] == ["Which items sold best in the spring?"]
    assert reply["messages"][1] == said("assistant", f"[Compressed context: {reply['summary']['description']}]")
    assert "Compressed" not in str(compact(root, messages, 140, enable_summarization=False)["messages"])


def test_the_summary_by_a_model_is_cut_to_fit_and_cached_per_user(root, new_user, vendors):
    messages = [*chatter(2), calls("q"), result("q", "the figure 4711"), *chatter(41)]
    options = {"enable_llm_summarization": True, "enable_caching": True}
    vendors.script("They counted. " * 500, "Another's summary.", Say("No", status=400))
    first, again = (compact(root, messages, 400, **options) for _ in range(2))
    assert "[Compressed context: They counted." in str(first["messages"])
    assert first["token_estimate"] == tokens(first["messages"]) <= 400
    assert (again["messages"], again["compaction_info"]["cached"], len(vendors.requests)) == (
        first["messages"],
        True,
        1,
    )
    assert ("4711" in str(vendors.requests), "tool_use" in str(vendors.requests)) == (True, False)
    assert compact(new_user(), messages, 400, **options)["summary"]["description"] == "Another's summary."
    failed = compact(root, messages, 400, enable_llm_summarization=True)
    assert ("without a model" in failed["warnings"][0], "were left out" in str(failed["messages"])) == (True, True)


def test_reasoning_goes_once_history_is_edited(root):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "sig"}
    messages = [*chatter(21), {"role": "assistant", "content": [thinking, *said("", "So.")["content"]]}, *chatter(1)]
    assert compact(root, messages, recent_window=2)["messages"] == messages
    assert compact(root, messages, 300, 2)["messages"][-2] == said("assistant", "So.")


def test_openais_tool_messages_are_paired_too(root):
    asked = [{"id": one, "type": "function", "function": {"name": "t", "arguments": "{}"}} for one in "ab"]
    messages = [
        {"role": "user", "content": "Count."},
        {"role": "assistant", "content": None, "tool_calls": asked},
        {"role": "tool", "tool_call_id": "b", "content": ROWS},
        {"role": "user", "content": "Well?"},
    ]
    assert [one.get("tool_call_id") for one in compact(root, messages, 200)["messages"]] == [None, None, "a", "b", None]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"content": "a"}]}, "role"),
        ({"messages": [{"role": "user", "content": 1}]}, "content"),
        ({"messages": chatter(1), "max_tokens": -1}, "max_tokens"),
        ({"messages": chatter(1), "options": {"made_up": True}}, "made_up"),
    ],
)
def test_bad_requests(root, body, cause):
    response = root.post("/api/chat/compact", json=body)
    assert (response.status_code, cause in response.json()["error"]) == (400, True)


@pytest.mark.parametrize("provider", ["ollama", "bedrock"])
def test_a_long_chat_is_compacted_to_the_models_context(root, vendors, provider):
    entry = ModelEntry.objects.create(provider=provider, name=unique("small"), context=8000, max_output=500)
    eventually(lambda: entry.name in root.get("/v1/models").text)
    chat, questions = root.new_chat(), [CORRECTION, *(f"Question {at}? {'word ' * 300}" for at in range(9))]
    for question in questions:
        vendors.script(sql("SELECT repeat('row ', 10) FROM generate_series(1, 100)"), "An answer. " * 100)
        assert root.ask(question, chat, model=entry.name).names[-1] == "done"
        assert len(json.dumps(vendors.requests[-1])) < 8000 * 4
    last = json.dumps(vendors.requests[-1])
    assert [
        words in last
        for words in (CORRECTION, "Question 8", "Question 0? word word word word word word word word word")
    ] == [True, True, False]
    assert len(root.messages(chat)["data"]) == 20
    entry.context = 1024
    entry.save()
    vendors.script()
    eventually(lambda: "more than" in root.ask("Hi", model=entry.name).last("error")["error"])
    entry.delete()


def test_files_and_reasoning_count(root):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "word " * 9000}}
    call = {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "look", "input": {}}]}
    for old in [
        [call, {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": [image] * 20}]}],
        [call, {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": [document]}]}],
        [{"role": "user", "content": [document]}],
        [{"role": "assistant", "content": "So.", "reasoning_content": "word " * 9000}],
    ]:
        reply = compact(root, [*chatter(1), *old, *chatter(1)], 5000)
        assert reply["compaction_info"]["tokens_saved"] > 10_000
        assert len(json.dumps(reply["messages"])) < 1600


def test_a_window_that_cannot_fit_keeps_its_question_and_instructions(root):
    messages = [said("system", "Be brief."), *chatter(5), calls("t"), result("t")]
    reply = compact(root, messages, 100)
    assert (reply["messages"], reply["compaction_info"]["fits"]) == ([messages[0], *messages[-3:]], False)
