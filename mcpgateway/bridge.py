"""MCP over standard input and output, passed on to a running server."""

import asyncio
import sys
import threading

import aiohttp
import msgspec
from msgspec import UNSET

from core.errors import Invalid
from core.wire import ErrorReply, parse
from mcpgateway import revisions, rpc
from mcpgateway.rpc import RpcError, RpcReply, RpcRequest


class Bridge:
    def __init__(self, url: str, token: str) -> None:
        self._url = url if url.endswith(("/mcp", "/mcp/v1")) else f"{url}/mcp/v1"
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._running: dict[object, asyncio.Task[None]] = {}

    async def run(self) -> None:
        """Until standard input ends and what was asked has been answered."""
        lines: asyncio.Queue[bytes] = asyncio.Queue()
        threading.Thread(target=_read_lines, args=(asyncio.get_running_loop(), lines), daemon=True).start()
        timeout = aiohttp.ClientTimeout(sock_connect=10)  # the server limits how long a call may take
        session = aiohttp.ClientSession(headers=self._headers, timeout=timeout)
        async with session, asyncio.TaskGroup() as calls:
            while line := await lines.get():
                if line.strip() and (request := _request(line)):
                    self._dispatch(session, calls, request, line)

    def _dispatch(
        self, session: aiohttp.ClientSession, calls: asyncio.TaskGroup, request: RpcRequest, line: bytes
    ) -> None:
        if request.id is not UNSET:
            self._running[request.id] = task = calls.create_task(self._forward(session, request, line))
            task.add_done_callback(lambda _: self._running.pop(request.id, None))
        elif (wanted := request.cancels()) is not None and wanted in self._running:
            # Hanging up reaches whichever worker has the request. No other notification means anything to the server.
            self._running[wanted].cancel()

    async def _forward(self, session: aiohttp.ClientSession, request: RpcRequest, line: bytes) -> None:
        headers = {name: revisions.wrapped(value) for name, value in revisions.routing(request).items()}
        try:
            async with session.post(self._url, data=line, headers=headers) as response:
                body = await response.read()
            if body.startswith((b'{"jsonrpc"', b"[")) or response.status == 202:
                return _write(body)
            problem = f"Trunkline answered with HTTP {response.status}. {_complaint(body)}"
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL) as error:
            problem = f"No answer from Trunkline at {self._url} ({error}). Is `trunkline serve` running?"
        except aiohttp.ClientError:
            problem = "The connection to Trunkline broke. The call may have run, so check before you repeat a write."
        print(problem, file=sys.stderr)
        return _write(RpcError(rpc.INTERNAL_ERROR, problem).reply(request.id))


def _request(line: bytes) -> RpcRequest | None:
    if line.lstrip().startswith(b"["):  # a batch, which goes as it is
        return RpcRequest("2.0", "", None)
    if isinstance(request := rpc.read(line), RpcRequest):
        return request
    _write(request)
    return None


def _complaint(body: bytes) -> str:
    try:
        return parse(body, ErrorReply).error
    except Invalid:
        return "Check the URL."


def _read_lines(loop: asyncio.AbstractEventLoop, lines: asyncio.Queue[bytes]) -> None:
    with open(0, "rb", closefd=False) as stdin:  # not sys.stdin, whose lock would be held when Python exits
        for line in stdin:
            loop.call_soon_threadsafe(lines.put_nowait, line)
    loop.call_soon_threadsafe(lines.put_nowait, b"")


def _write(message: bytes | RpcReply) -> None:
    if message:
        sys.stdout.buffer.write((message if isinstance(message, bytes) else msgspec.json.encode(message)) + b"\n")
        sys.stdout.buffer.flush()
