"""The built-in model's own process: `prepare BUILD` downloads and quantises, `generate BUILD` completes prompts.

It ends when its standard input does, so it never outlives its parent for long, even after `kill -9`.
"""

import fcntl
import os
import queue
import shutil
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import huggingface_hub
import msgspec
import psutil
import xllamacpp

from llmproxy.local import quantise
from llmproxy.local.builds import BUILDS, CONTEXT, Build
from llmproxy.local.messages import Job, Output

_FILE = "model.gguf"
_MOST_THREADS = 16
_PROMPT_CACHE_MB = 1_024  # keeps a schema read while a title, or another database's question, takes the engine
# Progress reports are a chance to stop during a long prompt. The engine's own sampling defaults are not neutral.
_DEFAULTS = {"stream": True, "return_progress": True, "top_k": 0, "top_p": 1, "min_p": 0}

_jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()


def prepare(build: Build) -> None:
    build.folder.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{build.folder}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if build.folder.exists():
            return
        for abandoned in build.blobs.glob("*.incomplete"):  # the hub's client never resumes or removes these
            abandoned.unlink()
        files = ["config.json", "tokenizer.json", "model*.safetensors"]
        source = huggingface_hub.snapshot_download(build.repository, allow_patterns=files, ignore_patterns="*/*")
        draft = Path(f"{build.folder}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        quantise.write(Path(source), draft / _FILE)
        os.sync()
        draft.rename(build.folder)


def generate(build: Build, replies: BinaryIO) -> None:
    engine = _load(build)
    while True:
        if (job := _jobs.get()) and _jobs.empty():
            asked = {"prompt": job.prompt, "max_tokens": job.max_tokens, "stop": [*filter(None, [job.stop])]}
            sampling = {
                name: value for name, value in msgspec.structs.asdict(job.sampling).items() if value is not None
            }
            sampling["logit_bias"] = job.bias
            shape = {"json_schema": msgspec.json.decode(job.schema)} if job.schema else {}
            engine.handle_completions(_DEFAULTS | asked | sampling | shape, partial(_relay, job, replies))


def _load(build: Build) -> Any:
    parameters = xllamacpp.CommonParams()
    parameters.model.path, parameters.n_ctx, parameters.n_parallel = str(build.folder / _FILE), CONTEXT, 1
    parameters.cpuparams.n_threads = parameters.cpuparams_batch.n_threads = _cores()
    parameters.cache_ram_mib, parameters.verbosity = _PROMPT_CACHE_MB, 0
    parameters.n_batch = parameters.n_ubatch = 128  # a cancel is noticed between batches
    # It insists on serving HTTP, so it gets a socket that is gone before anyone could use it.
    with tempfile.TemporaryDirectory() as folder:
        parameters.hostnames = [f"{folder}/engine.sock"]
        return xllamacpp.Server(parameters)


def _cores() -> int:
    """Threads wait for each other at every layer, so more of them than there are cores is far slower."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else _MOST_THREADS
    return min(psutil.cpu_count(logical=False) or 1, allowed, _MOST_THREADS)


def _relay(job: Job, replies: BinaryIO, chunk: dict[str, Any]) -> bool:
    """True stops the engine."""
    if not _jobs.empty():  # a cancel, or the next job: nobody is reading this one
        return True
    if "choices" in chunk:
        choice, usage = chunk["choices"][0], chunk.get("usage", {})
        counts = usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0)
        output = Output(job.id, choice["text"], choice["finish_reason"] or "", *counts)
    else:
        output = Output(job.id, error=chunk.get("error", chunk)["message"])
    if output != Output(job.id):
        replies.write(msgspec.json.encode(output) + b"\n")
    return False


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
