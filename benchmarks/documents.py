"""Document search: its recall, how soon an upload can be searched, and its speed over 100,000 passages."""

import argparse
import json
import random
import re
import statistics
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

from benchmarks import ours, tables
from tests.support import recall
from tests.support.api import Api
from tests.support.vendors import Vendors, sql

_NO_CHAT_MODEL = {"OPENAI_BASE_URL": "http://127.0.0.1:9"}


def quality(data):
    tables.heading("recall@1 / @5", "First questions (held out)", "Second and third (tuned on)")
    with ours.trunkline(**_NO_CHAT_MODEL) as (_, server, token):
        api = Api(server.url, token)
        for text, asked_in in {"en": ["en", "de"], "de": ["de"], "it": ["it"]}.items():
            api.delete("/docs")
            recall.upload(api, data, text)
            for language in asked_in:
                figures = (recall.recall(api, data, language, which) for which in (slice(1), slice(1, 3)))
                tables.row(f"{language} questions, {text} text", *("{:.3f} / {:.3f}".format(*one) for one in figures))


def uploads(data):
    pdf = (data / "pdf-samples/GeoTopo-komprimiert.pdf").read_bytes()
    tables.heading("Upload", "Searchable by keyword", "Ready", "Meanwhile: an MCP query", "A chat turn with a query")
    with Vendors() as vendors, ours.trunkline(**vendors.settings()) as (deployment, server, token):
        deployment.output("seed", "--grant", ours.USER)
        api = Api(server.url, token).indexed()
        vendors.script(*[sql("SELECT 1"), "One."] * 10_000)
        query, turn = partial(api.text, "query_database", query="SELECT 1"), lambda: api.ask("One?").last("done")
        large = {f"{number}.txt": text for number, text in enumerate(_texts(data, 8, 1_200))}
        for title, files in {"None": {}, "A 117-page PDF": {"book.pdf": pdf}, "8 texts, 7 MB": large}.items():
            with _repeated(query, 0.02) as queries, _repeated(turn, 0.2) as turns:
                started = time.perf_counter()
                api.upload(files) if files else time.sleep(5)
                searchable = time.perf_counter() - started
                if "book.pdf" in files:
                    api.indexed()
            ready = f"{time.perf_counter() - started:.0f} s" if "book.pdf" in files else ""
            tables.row(title, f"{searchable:.2f} s" * bool(files), ready, _spread(queries), _spread(turns))
            api.delete("/docs")


def search(data):
    questions = [one["question"] for a in recall.articles(data, "it") for p in a["paragraphs"] for one in p["qas"]]
    tables.heading("Passages", "Search: median, p95, worst")
    with _embedder() as url, ours.trunkline(OPENAI_BASE_URL=url, TRUNKLINE_EMBEDDING_MODEL="openai/words") as running:
        api, texts = Api(running[1].url, running[2]), enumerate(_texts(data, 1_000, 100))
        for documents in (10, 60, 930):
            api_files = [next(texts) for _ in range(documents)]
            for start in range(0, documents, 200):
                api.upload({f"{number}.txt": text for number, text in api_files[start : start + 200]})
                api.indexed(3_600)
            (collection,) = api.tool("search_knowledgebase", list_products=True)["data"]["products"]
            waits = [_timed(api.search, question) for question in random.Random(documents).sample(questions, 500)]
            tables.row(f"{collection['chunks']:,}", _spread(waits))


def _texts(data, count, paragraphs):
    """Paragraphs of five sentences from one article of SQuAD-it."""
    chance = random.Random(0)
    contexts = (" ".join(one["context"] for one in article["paragraphs"]) for article in recall.articles(data, "it"))
    articles = [[one for one in re.split(r"(?<=\.) ", text) if 40 < len(one) < 300] for text in contexts]
    for _ in range(count):
        yield "\n\n".join(" ".join(chance.sample(chance.choice(articles), 5)) for _ in range(paragraphs))


@contextmanager
def _embedder():
    """An embedding model that answers at once: the sum of a random vector for each word, so that topics cluster."""

    @cache
    def vector(word):
        return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(384)

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self):
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            sums = (sum(map(vector, ["", *re.findall(r"\w{5,}", text.lower())])) for text in texts)
            data = [{"index": at, "embedding": one.round(3).tolist()} for at, one in enumerate(sums)]
            body = json.dumps({"data": data}).encode()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@contextmanager
def _repeated(call, pause):
    waits, over = [], threading.Event()

    def ask():
        while not over.wait(pause):
            waits.append(_timed(call))

    call()
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            yield waits
        finally:
            over.set()
        asking.result()


def _timed(function, *arguments, **options):
    started = time.perf_counter()
    assert function(*arguments, **options)
    return (time.perf_counter() - started) * 1000


def _spread(waits):
    return f"{statistics.median(waits):.1f}, {statistics.quantiles(waits, n=20)[-1]:.1f}, {max(waits):.0f} ms"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, uploads, search)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with xquad/, squad-it/ and pdf-samples/")
    parser.add_argument("--only", choices=parts)
    given = parser.parse_args()
    for name, part in parts.items():
        if given.only in (None, name):
            part(given.data)
