"""How the models' processes are started, and the JSON lines that pass between them and the server."""

import os
import sys
from typing import Annotated

import msgspec


class Sampling(msgspec.Struct):
    temperature: Annotated[float, msgspec.Meta(ge=0, le=2)] = 0
    top_p: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    top_k: Annotated[int, msgspec.Meta(ge=1, le=10**6)] | None = None
    frequency_penalty: Annotated[float, msgspec.Meta(ge=-2, le=2)] | None = None
    presence_penalty: Annotated[float, msgspec.Meta(ge=-2, le=2)] | None = None


class Job(msgspec.Struct):
    """A line of `null` cancels the job that is running."""

    id: int
    prompt: str
    max_tokens: int
    stop: str
    sampling: Sampling
    schema: str = ""  # the JSON Schema that the reply must follow
    bias: list[tuple[str, float]] = []  # added to the logits of each text's tokens


class Output(msgspec.Struct, omit_defaults=True):
    job: int  # 0 for a failure of the process as a whole
    text: str = ""
    finish: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    error: str = ""


class Encoded(msgspec.Struct):
    vectors: list[list[float]] = []
    tokens: int = 0
    error: str = ""


def command(module: str, *arguments: str) -> list[str]:
    # -P keeps the working folder, whatever it holds, off the import path.
    return [sys.executable, "-P", "-m", f"llmproxy.local.{module}", *arguments]


def environment() -> dict[str, str]:
    return {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HUB_DISABLE_TELEMETRY": "1", **os.environ}
