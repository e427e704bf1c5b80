"""Gets a built-in model ready in the background, and tells how far that is."""

import atexit
import subprocess
import sys
import threading
from contextlib import suppress

import msgspec

from llmproxy.local import messages
from llmproxy.local.builds import Build

HOSTED_INSTEAD = "To use a hosted model instead, set ANTHROPIC_API_KEY, or OPENAI_API_KEY or OPENAI_BASE_URL."
_REPORT_EVERY = 3


class Installer:
    def __init__(self, build: Build) -> None:
        self._build = build
        self._running = threading.Lock()
        self._problem = ""

    def start(self) -> None:
        """Does nothing while it is under way, and tries again after a failure."""
        if not self._build.folder.exists() and self._running.acquire(blocking=False):
            self._problem = ""
            threading.Thread(target=self._install, name="model-installer", daemon=True).start()

    def status(self) -> str:
        """Empty once the model is ready."""
        build = self._build
        if build.folder.exists():
            return ""
        if self._problem:
            return f"The built-in model {build.id} {self._problem}. {HOSTED_INSTEAD}"
        if (share := build.downloaded() / build.download) < 0.99:
            return f"The built-in model {build.id} is downloading: {share:.0%} of {build.download:.1f} GB."
        return f"The built-in model {build.id} is being quantised, which is done once and takes a few minutes."

    def progress(self) -> float | None:
        return round(self._build.downloaded() / self._build.download, 3) if self._running.locked() else None

    def wait(self) -> None:
        with self._running:
            pass

    def _install(self) -> None:
        try:
            shortfall = self._build.shortfall()
            self._problem = f"needs {shortfall}" if shortfall else self._prepare()
        except OSError as error:
            self._problem = f"could not be installed ({error})"
        finally:
            print(self.status() or f"The built-in model {self._build.id} is ready.", file=sys.stderr)
            self._running.release()

    def _prepare(self) -> str:
        with subprocess.Popen(
            messages.command("child", "prepare", self._build.id),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=messages.environment(),
            start_new_session=True,
        ) as child:
            atexit.register(child.kill)
            reported = ""
            while child.returncode is None:
                if (status := self.status()) not in (reported, ""):
                    print(reported := status, file=sys.stderr)
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_REPORT_EVERY)
            if child.returncode == 0:
                return ""
            if child.stdout and (line := child.stdout.readline()):
                error = msgspec.json.decode(line, type=messages.Output).error
                return f"could not be installed ({error.partition('\n')[0][:300]})"
            return "could not be installed: its process was killed, most likely for lack of memory"
