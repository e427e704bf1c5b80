"""A tool loop in each vendor's own SDK, written as its users write it."""

import json

import anthropic
import openai

from tests.support.dialects import SCHEMA

DESCRIPTION = "Count the rows of a table."


def openai_client(api):
    return openai.OpenAI(base_url=f"{api.base_url}/v1", api_key=api.token, max_retries=0)


def anthropic_client(api):
    return anthropic.Anthropic(base_url=str(api.base_url), api_key=api.token, max_retries=0)


def openai_loop(api, model, question, run, *, stream, first=None, **fields):
    """The final text. `first` holds fields for the first request only."""
    completions, messages = openai_client(api).chat.completions, [{"role": "user", "content": question}]
    tools = [{"type": "function", "function": {"name": "count_rows", "description": DESCRIPTION, "parameters": SCHEMA}}]
    for step in range(4):
        request = {
            "model": model,
            "messages": messages,
            "tools": tools,
            **fields,
            **(first if first and not step else {}),
        }
        if stream:
            with completions.stream(**request) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = completions.create(**request).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = run(json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    raise AssertionError("the loop did not end")


def anthropic_loop(api, model, question, run, *, stream, first=None, **fields):
    client, messages = anthropic_client(api).messages, [{"role": "user", "content": question}]
    tools = [{"name": "count_rows", "description": DESCRIPTION, "input_schema": SCHEMA}]
    for step in range(4):
        request = {"model": model, "messages": messages, "tools": tools, "max_tokens": 4096}
        request |= fields | (first if first and not step else {})
        if stream:
            with client.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = client.create(**request)
        if reply.stop_reason != "tool_use":
            return "".join(block.text for block in reply.content if block.type == "text")
        calls = [block for block in reply.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": run(call.input)} for call in calls]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    raise AssertionError("the loop did not end")


LOOPS = {"openai": openai_loop, "anthropic": anthropic_loop}
