"""The built-in models, what each needs, and which one this machine can take."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil
from huggingface_hub import constants

CONTEXT = 8_192
ENCODER = "ibm-granite/granite-embedding-107m-multilingual"
ENCODER_FOLDER = Path(constants.HF_ASSETS_CACHE, "trunkline", "granite-embedding-107m-int8")  # exists only when whole
_GB = 10**9


@dataclass(frozen=True)
class Build:
    id: str
    repository: str
    # In GB, as measured.
    download: float
    quantised: float
    memory: float  # to run with a full context and cache, which is more than quantising takes
    reply_opening: str = ""

    @property
    def folder(self) -> Path:
        """Holds the quantised model, and exists only once that is whole."""
        return Path(constants.HF_ASSETS_CACHE, "trunkline", f"{self.id}-gguf")

    @property
    def blobs(self) -> Path:
        return Path(constants.HF_HUB_CACHE, f"models--{self.repository.replace('/', '--')}", "blobs")

    def downloaded(self) -> float:
        size = 0
        for blob in self.blobs.glob("*"):
            with suppress(FileNotFoundError):  # renamed as it completed
                size += blob.stat().st_size
        return min(self.download, size / _GB)

    def shortfall(self) -> str:
        """What this machine lacks for it; empty if nothing."""
        needs = {"memory": (self.memory, _free_memory())}
        if not self.folder.exists():
            existing = next(folder for folder in self.blobs.parents if folder.exists())
            disk = self.download - self.downloaded() + self.quantised
            needs[f"disk under {existing}"] = (disk, shutil.disk_usage(existing).free / _GB)
        return " and ".join(
            f"{needed:.1f} GB of free {what} (there is {free:.1f})"
            for what, (needed, free) in needs.items()
            if free < needed
        )


_LARGE = Build("smollm3-3b", "HuggingFaceTB/SmolLM3-3B", 6.17, 1.9, 4.0, "<think>\n\n</think>\n")
_SMALL = Build("smollm2-1.7b", "HuggingFaceTB/SmolLM2-1.7B-Instruct", 3.43, 1.2, 3.8)
_FOR_TESTS = Build("smollm2-135m", "HuggingFaceTB/SmolLM2-135M-Instruct", 0.27, 0.1, 0.5)
BUILDS = {build.id: build for build in (_LARGE, _SMALL, _FOR_TESTS)}


@cache
def choose(setting: str) -> Build:
    if setting != "auto":
        return BUILDS[setting]
    # One that is already there wins, so that a quiet moment does not start a second download.
    for build in (_LARGE, _SMALL):
        if build.folder.exists():
            return build
    return _SMALL if _LARGE.shortfall() else _LARGE


def _free_memory() -> float:
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit, where there is one
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        used = dict(line.split() for line in Path("/sys/fs/cgroup/memory.stat").read_text().splitlines())["anon"]
        free = min(free, limit - int(used))
    return free / _GB
