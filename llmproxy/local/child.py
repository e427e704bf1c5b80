"""The built-in model's own process: `prepare BUILD` downloads and quantises, `generate BUILD` completes prompts.

It ends when its standard input does, so it never outlives its parent for long, even after `kill -9`.
"""

import fcntl
import os
import queue
import shutil
import sys
import threading
from pathlib import Path
from typing import Any, BinaryIO

import huggingface_hub
import msgspec
from mistralrs import ChatCompletionRequest, ModelDType, Runner, Which

from llmproxy.local.builds import BUILDS, QUANTISATION, Build
from llmproxy.local.messages import Job, Output

_jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()


def prepare(build: Build) -> None:
    build.folder.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{build.folder}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if build.folder.exists():
            return
        for abandoned in build.blobs.glob("*.incomplete"):  # the hub's client never resumes or removes these
            abandoned.unlink()
        files = ["*config.json", "tokenizer.json", "model*.safetensors*", "*.jinja"]
        source = huggingface_hub.snapshot_download(build.repository, allow_patterns=files, ignore_patterns="*/*")
        draft = Path(f"{build.folder}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        # Loading as published, in 16 bits, takes a third less memory than the default.
        model: Any = Which.Plain(source, write_uqff=str(draft / "model.uqff"), dtype=ModelDType.BF16)
        Runner(model, in_situ_quant=QUANTISATION, token_source="none")
        (draft / "verbatim.jinja").write_text("{{ messages[0].content }}")  # prompts arrive fully written
        os.sync()
        draft.rename(build.folder)


def generate(build: Build, replies: BinaryIO) -> None:
    def send(output: Output) -> None:
        replies.write(msgspec.json.encode(output) + b"\n")

    model: Any = Which.Plain(str(build.folder), from_uqff=sorted(map(str, build.folder.glob("*.uqff"))))
    runner: Any = Runner(
        model, jinja_explicit=str(build.folder / "verbatim.jinja"), token_source="none", prefix_cache_n=4
    )
    while True:
        job = _jobs.get()
        if job is None or not _jobs.empty():
            continue
        request = ChatCompletionRequest(
            [{"role": "user", "content": job.prompt}],
            "default",
            stream=True,
            max_tokens=job.max_tokens,
            stop_seqs=[job.stop] if job.stop else None,
            grammar=job.schema or None,
            grammar_type="json_schema" if job.schema else None,
            **msgspec.structs.asdict(job.sampling),
        )
        try:
            for chunk in runner.send_chat_completion_request(request):
                if not _jobs.empty():  # a cancel, or the next job: nobody is reading this one
                    break
                choice = chunk.choices[0]
                output = Output(job.id, choice.delta.content or "", choice.finish_reason or "")
                if chunk.usage:
                    output.input_tokens, output.output_tokens = chunk.usage.prompt_tokens, chunk.usage.completion_tokens
                send(output)
        except ValueError as error:
            send(Output(job.id, error=str(error)))


def _listen() -> None:
    for line in sys.stdin.buffer:
        _jobs.put(msgspec.json.decode(line, type=Job | None))
    os._exit(0)


def main(command: str, build_id: str) -> None:
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # the engine logs to standard output
    threading.Thread(target=_listen, daemon=True).start()
    try:
        if command == "prepare":
            prepare(BUILDS[build_id])
        else:
            generate(BUILDS[build_id], replies)
    except Exception as error:
        replies.write(msgspec.json.encode(Output(0, error=f"{type(error).__name__}: {error}")) + b"\n")
        os._exit(1)
    os._exit(0)  # a normal exit would wait for the thread that reads standard input


if __name__ == "__main__":
    main(*sys.argv[1:])
