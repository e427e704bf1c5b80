"""Starts the mock upstream, and the proxies in front of it."""

import functools
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks import ours, peers
from benchmarks.dialects import Anthropic, Dialect, OpenAI, PgEdge

_KEY = "sk-bench-5d1f0c7e9a3b4268b7c1e0f4a9d2c6e8"
_GPT, _CLAUDE = "openai/bench", "anthropic/claude-sonnet-4-6"
_ROUTES = {
    "trunkline": ("Trunkline, OpenAI to OpenAI", OpenAI(_GPT)),
    "pgedge": ("Trunkline, `/api/llm/v1` to OpenAI", PgEdge(_GPT)),
    "translated": ("Trunkline, OpenAI to Anthropic", OpenAI(_CLAUDE)),
    "messages": ("Trunkline, Anthropic to Anthropic", Anthropic(_CLAUDE)),
}
NAMES = [*_ROUTES, "portkey", "litellm", "mock"]
PORTKEY, LITELLM = f"Portkey {peers.PORTKEY}", f"LiteLLM {peers.LITELLM}"
# Never reached, but checked and charged on every call.
_BUDGET = f"""
from accounts.models import User
from llmproxy.models import Budget
Budget.objects.create(user=User.objects.get(username={ours.USER!r}), period="day", unit="tokens", limit=10**13)
"""


class Contender(NamedTuple):
    name: str
    url: str
    pid: int
    dialect: Dialect = OpenAI("bench")
    token: str = _KEY
    routing: dict = {}

    @property
    def headers(self):
        return {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}", **self.routing}


@contextmanager
def started(names):
    """The named contenders, on fresh servers. Trunkline's routes share one."""
    with ExitStack() as stack:
        command = [sys.executable, "-m", "benchmarks.upstream"]
        mock, mock_pid = stack.enter_context(peers.running(command, cwd=Path(__file__).parents[1]))

        @functools.cache
        def trunkline():
            vendors = {"OPENAI_BASE_URL": f"{mock}/v1", "ANTHROPIC_BASE_URL": mock}
            deployment, server, token = stack.enter_context(
                ours.trunkline(**vendors, OPENAI_API_KEY=_KEY, ANTHROPIC_API_KEY=_KEY)
            )
            deployment.output("shell", "-c", _BUDGET)
            return server, token

        def start(name):
            match name:
                case "mock":
                    return Contender("The mock, called directly", mock, mock_pid)
                case "portkey":
                    routing = {"x-portkey-provider": "openai", "x-portkey-custom-host": f"{mock}/v1"}
                    return Contender(PORTKEY, *stack.enter_context(peers.portkey()), routing=routing)
                case "litellm":
                    return Contender(LITELLM, *stack.enter_context(peers.litellm("bench", f"{mock}/v1", _KEY)))
            (title, dialect), (server, token) = _ROUTES[name], trunkline()
            return Contender(title, server.url, server.process.pid, dialect, token)

        yield [start(name) for name in names]
