"""A user of the HTTP API."""

import itertools
import json
import socket
import time
from contextlib import contextmanager

import httpx

from tests.support.processes import eventually

PASSPHRASE = "a long test passphrase"
_numbers = itertools.count(1)


def unique(prefix):
    return f"{prefix}{next(_numbers)}"


def events(response):
    name = None
    for line in response.iter_lines():
        if line.startswith("event: "):
            name = line[7:]
        elif line.startswith("data: "):
            yield name, json.loads(line[6:])


def rpc(method, params=None, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}


def call(query):
    return rpc("tools/call", {"name": "query_database", "arguments": {"query": query}})


def sleep():
    """A slow query that can be told from any other."""
    return f"SELECT pg_sleep(60) AS {unique('nap')}_"


def table(api, query):
    """The header and rows of a result, as MCP gives them."""
    return api.text("query_database", query=query).partition(f"{query}\n\n")[2].partition("\n")[2]


class Answer(list):
    """The events of one turn."""

    @property
    def names(self):
        return [name for name, _ in self]

    @property
    def text(self):
        return "".join(data["chunk"] for name, data in self if name == "chunk")

    @property
    def steps(self):
        return next((data["steps"] for name, data in reversed(self) if name == "progress" and "steps" in data), [])

    def last(self, name):
        return dict(self)[name]


class Api(httpx.Client):
    def __init__(self, url, token, user=None):
        super().__init__(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60, verify=False)
        self.token, self.user = token, user

    def at(self, server):
        return Api(server.url, self.token, self.user)

    def rpc(self, method, params=None):
        return self.post("/mcp/v1", json=rpc(method, params)).raise_for_status().json()

    def mcp(self, tool, **arguments):
        return self.rpc("tools/call", {"name": tool, "arguments": arguments})["result"]

    def text(self, tool, **arguments):
        result = self.mcp(tool, **arguments)
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    def tool(self, tool, **arguments):
        return self.post("/api/v1/tools/execute", json={"name": tool, "input": arguments}).raise_for_status().json()

    def query(self, query, **arguments):
        reply = self.tool("query_database", query=query, **arguments)
        assert reply["error"] is None, reply["error"]
        return reply["data"]

    def rows(self, query, **arguments):
        return self.query(query, **arguments)["rows"]

    def error(self, query, **arguments):
        reply = self.tool("query_database", query=query, **arguments)
        assert reply["data"] is None, reply["data"]
        return reply["error"]

    def new_chat(self, **fields):
        return self.post("/api/v1/chats", json=fields).raise_for_status().json()["id"]

    def ask(self, query, chat=None, **fields):
        url = f"/api/v1/chats/{chat or self.new_chat()}/stream"
        return Answer(events(self.post(url, json={"query": query, **fields}).raise_for_status()))

    def messages(self, chat, **query):
        return self.get(f"/api/v1/chats/{chat}/messages", params=query).raise_for_status().json()

    def upload(self, files, **query):
        """The result for each file, given a dict of names and contents."""
        form = [("files", (name, data.encode() if isinstance(data, str) else data)) for name, data in files.items()]
        return self.post("/upload", files=form, params=query, timeout=600).raise_for_status().json()["files"]

    def documents(self, **query):
        return self.get("/api/v1/documents", params={"limit": 200} | query).raise_for_status().json()["data"]

    def indexed(self, seconds=120):
        """Waits until every document has its vectors."""
        eventually(lambda: time.sleep(0.1) or all(one["status"] != "indexing" for one in self.documents()), seconds)
        return self

    def search(self, query, **arguments):
        reply = self.tool("search_knowledgebase", query=query, **arguments)
        assert reply["error"] is None, reply["error"]
        return reply["data"]["passages"]

    def found(self, query, **arguments):
        return [passage["document"] for passage in self.search(query, **arguments)]

    @contextmanager
    def pending(self, path, body):
        """A request whose reply is never read. Leaving the block hangs up."""
        body = json.dumps(body).encode()
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.token}\r\n"
        with socket.create_connection(("127.0.0.1", self.base_url.port)) as connection:
            connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            yield connection
