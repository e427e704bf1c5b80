"""generate_embedding and similarity_search, with the built-in embedding model and a real pgvector."""

import json
import re
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from accounts.models import AuditEvent
from databases import passages
from databases.neighbours import Neighbour
from documents.models import Document
from llmproxy.models import ModelEntry
from tests.support.api import unique
from tests.support.processes import eventually, propagated
from tests.support.vendors import Say, vector

MODEL = "granite-embedding-107m-multilingual"
CAT, BREAD, TAX = BODIES = [
    "A kitten purrs and chases a ball of wool around the house.",
    "Knead the dough, let it rise, and bake the loaf in a hot oven.",
    "File your income tax return before the end of April.",
]
# pgvector is off the search path throughout. $query is the vector of "cat", which `search` looks for.
SCHEMA = """
CREATE SCHEMA "Ext s"; CREATE EXTENSION vector SCHEMA "Ext s"; SET search_path = public, "Ext s";
CREATE TABLE article (status text, id int PRIMARY KEY, title text, body text, embedding vector(384));
INSERT INTO article VALUES ('live', 30, 'Pets', $text0, $vector0), ('live', 20, 'Sourdough', $text1, $vector1),
    ('live', 10, 'Money', $text2, $vector2), ('live', 40, 'Unembedded', 'cat', NULL),
    ('live', 50, 'Zero', 'cat', array_fill(0, '{384}')::vector);

SELECT setseed(0.5);
CREATE TABLE cloud AS SELECT id, 'point ' || id AS body,
    ARRAY(SELECT part + (random() - 0.5) * id / 2000 FROM unnest($query::vector::real[]) part)::vector(384) AS embedding
    FROM generate_series(1, 300) id;
CREATE DOMAIN point384 AS vector(384); CREATE DOMAIN meaning AS point384; CREATE DOMAIN prose AS varchar(99);
CREATE TABLE hnsw AS TABLE cloud; CREATE INDEX hnsw_index ON hnsw USING hnsw (embedding vector_cosine_ops);
CREATE TABLE ivf AS TABLE cloud; CREATE INDEX ivf_index ON ivf USING ivfflat (embedding vector_l2_ops) WITH (lists=60);
CREATE TABLE half AS SELECT body, embedding::halfvec(384) FROM cloud;
CREATE INDEX half_index ON half USING hnsw (embedding halfvec_ip_ops);
CREATE TABLE halved AS TABLE cloud;
CREATE INDEX halved_index ON halved USING hnsw ((embedding::halfvec(384)) halfvec_cosine_ops);
CREATE TABLE loose AS SELECT body, embedding::real[]::vector FROM cloud UNION ALL SELECT 'short', '[1,2]';
CREATE INDEX loose_index ON loose USING hnsw ((embedding::vector(384)) vector_l2_ops)
    WHERE vector_dims(embedding) = 384;
CREATE TABLE domained AS SELECT body::prose, embedding::meaning FROM cloud;
CREATE INDEX domained_index ON domained USING hnsw ((embedding::vector(384)) vector_cosine_ops);
CREATE TABLE parted (LIKE cloud) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF parted DEFAULT;
INSERT INTO parted TABLE cloud; CREATE INDEX parted_index ON part USING hnsw (embedding vector_cosine_ops);
CREATE TABLE under AS TABLE cloud; CREATE INDEX viewed_index ON under USING hnsw (embedding vector_l2_ops);
CREATE VIEW viewed AS SELECT body AS words, embedding AS place FROM under;
CREATE TABLE sifted AS TABLE cloud; CREATE INDEX ON sifted USING ivfflat (embedding vector_l2_ops) WITH (lists = 100);
CREATE VIEW far AS SELECT * FROM sifted WHERE id > 280;

CREATE TABLE metrics (id text PRIMARY KEY, embedding vector(384));
INSERT INTO metrics SELECT id, ARRAY(SELECT part * scale + shift FROM unnest($query::vector::real[]) part)
    FROM (VALUES ('cosine', 0.1, 0), ('l2', 1, 0.005), ('inner_product', 9, 0.1)) rows (id, scale, shift);

CREATE SCHEMA "Odd.one"; CREATE SCHEMA other;
CREATE TABLE "Odd.one"."My ""T""; --" ("c0" int, "Se'lect" text, "a""b" text, "Vec %s $1" vector(384),
    PRIMARY KEY ("Se'lect", "c0"));
INSERT INTO "Odd.one"."My ""T""; --" VALUES (7, 'x, y', 'odd text', $vector0);
CREATE TABLE other.article AS TABLE cloud; CREATE TABLE other.twin (); CREATE TABLE "Odd.one".twin ();
CREATE TABLE keyed (n int UNIQUE, part int NOT NULL, code text NOT NULL, body text, embedding vector(384));
CREATE UNIQUE INDEX ON keyed (part) WHERE part > 5; CREATE UNIQUE INDEX ON keyed (lower(code));
CREATE UNIQUE INDEX ON keyed (code) INCLUDE (n);
INSERT INTO keyed VALUES (1, 2, 'k-1', 'text', $vector0);
CREATE TABLE several (id int PRIMARY KEY, title text, body text, old_embedding vector(3),
    title_embedding vector(384), body_embedding vector(384));
INSERT INTO several VALUES (1, $text0, 'Bread', '[1,2,3]', $vector0, $vector1),
    (2, $text1, 'Kittens', '[1,2,3]', $vector1, $vector0);
CREATE TABLE echoes (id int PRIMARY KEY, body text, embedding vector(384));
INSERT INTO echoes VALUES (1, $text0, $vector0), (2, $text0, $vector0), (3, $text2, $vector2);
CREATE TABLE book AS SELECT repeat('Filler goes here. ', 300) || 'The cat is here. ' || repeat('On. ', 2000000) AS body,
    $vector0::vector(384) AS embedding;
CREATE TABLE empty (LIKE article); CREATE TABLE plain (body text);
CREATE TABLE short (body text, embedding vector(3));
CREATE TABLE undeclared AS SELECT 'a' AS body, '[1,2]'::vector AS embedding;
CREATE TABLE mute AS SELECT id, embedding FROM cloud;
CREATE TABLE user_mapping_options AS TABLE sifted;
CREATE INDEX ON user_mapping_options USING ivfflat (embedding vector_l2_ops) WITH (lists = 1);

GRANT USAGE ON SCHEMA "Ext s" TO clerk; GRANT SELECT (title, embedding) ON article TO clerk;
ALTER TABLE article ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON article USING (id <> 30);
ANALYZE;
"""


@pytest.fixture(scope="module")
def library(postgres, new_user):
    api, name, schema = new_user(), unique("library"), SCHEMA
    values = {f"text{n}": body for n, body in enumerate(BODIES)}
    for placeholder, text in [("query", "cat"), *((f"vector{n}", body) for n, body in enumerate(BODIES))]:
        values[placeholder] = api.tool("generate_embedding", text=text)["data"]["embedding"]
    for placeholder, value in values.items():
        schema = schema.replace(f"${placeholder}", f"'{value}'")
    postgres.sql(f"CREATE DATABASE {name}")
    postgres.sql(schema, name)
    return name


@pytest.fixture(scope="module")
def api(connect, postgres, library):
    return connect(postgres.url(library))


def search(api, table, query="cat", **arguments):
    reply = api.tool("similarity_search", table_name=table, query_text=query, **arguments)
    assert reply["error"] is None, reply["error"]
    return reply["data"]


def text(api, table, query="cat", **arguments):
    return api.text("similarity_search", table_name=table, query_text=query, **arguments)


def end_sessions(postgres, database):
    postgres.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", parameters=[database])
    eventually(lambda: not postgres.sql("SELECT 1 FROM pg_stat_activity WHERE datname = %s", parameters=[database]))


def ids(hits):
    return [hit["id"]["id"] for hit in hits]


def test_generate_embedding_is_the_proxys_embedding(new_user):
    api = new_user()
    head, _, numbers = api.text("generate_embedding", text="Grüße").partition("Embedding Vector (384 dimensions):\n")
    assert head == (
        f"Embedding Generated Successfully\n{'=' * 50}\n\nProvider: local\nModel: {MODEL}\nDimensions: 384\n"
        "Text Length: 5 characters\n\nText:\nGrüße\n\n"
    )
    proxied = api.post("/v1/embeddings", json={"model": MODEL, "input": "Grüße"}).json()["data"][0]["embedding"]
    assert numbers.startswith("[\n  ")
    assert json.loads(numbers) == pytest.approx(proxied, abs=1e-6)
    assert "blank" in api.tool("generate_embedding", text=" \n")["error"]


def test_it_finds_by_meaning_in_another_language(api):
    found = search(api, "article", "Wie backe ich Brot?")
    assert (found["passages"][0]["text"], found["passages"][0]["id"]) == (BREAD, {"id": "20"})
    assert sorted(ids(found["rows"])) == ["10", "20", "30"]  # not the NULL vector, nor the zero one
    assert {passage["column"] for passage in found["passages"]} == {"body"}
    assert ("title", "Sourdough") in [(p["column"], p["text"]) for p in search(api, "article", "sourdough")["passages"]]
    eventually(AuditEvent.objects.filter(username=api.user.username, action="similarity_search", rows=3).exists)


def test_the_three_formats(api):
    full = text(api, "article", top_n=1)
    assert full.startswith(f'Database: {api.database.name}\nTable: article\n\nSimilarity Search Results: "cat"\n')
    assert full.endswith(
        "\n\nResult 1/1\nSource: article.body (vector search rank: #1, chunk: 1)\nID: 30\nRelevance Score: 0.700\n"
        f"Tokens: ~15\n\n{CAT}\n\nTotal: 1 chunks, ~15 tokens"
    )
    summary = text(api, "book", output_format="summary")
    assert re.search(r"\n1\. Score: 1\.000 \| Source: book\.body .*\n   .{100}\.\.\.\n", summary)
    only_ids = text(api, "article", output_format="ids_only", top_n=2)
    assert re.search(r"\n1\. ID: 30 \| Distance: 0\.\d{4}\n2\. ID: [12]0 \| Distance: 0\.\d{4}\n\nTotal: 2", only_ids)
    assert "No results found" in text(api, "empty")


@pytest.mark.parametrize(
    ("table", "metric"),
    [
        *((table, "cosine") for table in ("hnsw", "halved", "domained", "parted")),
        *((table, "l2") for table in ("ivf", "loose", "viewed")),
        ("half", "inner_product"),
    ],
)
def test_an_index_is_used_and_gives_all_the_rows(api, postgres, library, table, metric):
    found = search(api, table, top_n=120)
    assert (found["indexes"], found["distanceMetric"], len(found["rows"])) == ([f"{table}_index"], metric, 120)
    assert found["rows"] == sorted(found["rows"], key=lambda row: row["distance"])
    assert found["passages"][0]["text"].startswith("point ")
    # A session reports its scans when it ends.
    end_sessions(postgres, library)
    scans = "SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = %s"
    eventually(lambda: postgres.sql(scans, library, found["indexes"])[0][0], 5)


def test_a_named_metric_beats_the_index(api):
    found = search(api, "ivf", distance_metric="cosine")
    assert (found["indexes"], found["distanceMetric"]) == ([], "cosine")
    assert found["rows"] == search(api, "cloud")["rows"]


def test_rows_that_an_index_misses_are_still_found(api, postgres, library):
    postgres.sql(f"ALTER DATABASE {library} SET ivfflat.max_probes = 1")
    end_sessions(postgres, library)
    try:
        found = search(api, "far", top_n=20)
    finally:
        postgres.sql(f"ALTER DATABASE {library} RESET ALL")
        end_sessions(postgres, library)
    assert (len(found["rows"]), found["indexes"], found["distanceMetric"]) == (20, [], "l2")


@pytest.mark.parametrize(
    ("named", "nearest"),
    [
        (None, "cosine"),
        ("l2", "l2"),
        ("euclidean", "l2"),
        *((one, "inner_product") for one in ("inner_product", "inner")),
    ],
)
def test_each_metric_has_its_own_nearest(api, named, nearest):
    assert ids(search(api, "metrics", distance_metric=named, top_n=1)["rows"]) == [nearest]


def test_ids_are_real_keys_or_none(api):
    assert search(api, "keyed")["rows"][0]["id"] == {"code": "k-1"}
    keyless = text(api, "mute", output_format="ids_only")
    assert "1. ID: (none) |" in keyless
    assert "mute has no primary key" in keyless


@pytest.mark.parametrize("name", ['"Odd.one"."My ""T""; --"', 'Odd.one.My "T"; --', 'my "t"; --'])
def test_odd_names_stay_names(api, name):
    (passage,) = search(api, name, vector_column="Vec %s $1")["passages"]
    assert (passage["id"], passage["column"], passage["text"]) == ({"Se'lect": "x, y", "c0": "7"}, 'a"b', "odd text")
    assert 'ID: ("x, y", 7) |' in text(api, name, output_format="ids_only")


def test_several_vector_columns(api):
    found = search(api, "several")
    assert (found["vectorColumn"], found["passages"][0]["text"]) == ("body_embedding", "Kittens")
    assert found["notes"] == ["vector_column can name another column to search: title_embedding."]
    assert search(api, "several", vector_column="Title_Embedding")["passages"][0]["text"] == CAT


def test_lambda_trades_relevance_for_variety(api):
    assert ids(search(api, "echoes", **{"lambda": 1})["passages"])[2] == "3"
    assert ids(search(api, "echoes", **{"lambda": 0.2})["passages"])[1] == "3"


def test_a_long_text_gives_its_best_passage_within_the_budget(api):
    found = search(api, "book", chunk_size_tokens=20, max_output_tokens=70)
    assert "cat" in found["passages"][0]["text"]
    assert [15 < passage["tokens"] <= 20 for passage in found["passages"]] == [True] * 3
    assert found["truncated"]
    assert "first 50,000 characters" in found["notes"][-1]


def test_the_roles_own_rights_apply(connect, postgres, library):
    clerk = connect(postgres.url(library, "clerk"))
    found = search(clerk, "article")
    assert ({passage["text"] for passage in found["passages"]}, found["key"]) == ({"Sourdough", "Money"}, [])
    assert "not found" in clerk.tool("similarity_search", table_name="cloud", query_text="cat")["error"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"table_name": "articel"}, "The nearest names are: "),
        ({"table_name": "article; DROP TABLE article\0"}, "not found"),
        ({"table_name": "twin"}, '"Odd.one"."twin", "other"."twin"'),
        ({"table_name": "plain"}, "no vector column"),
        ({"table_name": "mute"}, "no text column"),
        ({"table_name": "short"}, "gives 384 dimensions, but short.embedding has 3."),
        ({"table_name": "undeclared"}, "gives 384 dimensions, but undeclared.embedding has 2."),
        ({"table_name": "several", "vector_column": "old_embedding"}, "several.old_embedding has 3."),
        ({"table_name": "user_mapping_options"}, "query rejected"),
        ({"vector_column": "body"}, "It has: embedding."),
        ({"query_text": " "}, "blank"),
        ({"top_n": 0}, "$.top_n"),
        ({"top_n": 501}, "$.top_n"),
        ({"lambda": "nan"}, "$.lambda"),
        ({"chunk_size_tokens": 0}, "$.chunk_size_tokens"),
        ({"max_output_tokens": 10**9}, "$.max_output_tokens"),
        ({"distance_metric": "taxicab"}, "$.distance_metric"),
    ],
)
def test_errors_name_the_cause(api, arguments, cause):
    assert cause in api.tool("similarity_search", **{"table_name": "article", "query_text": "cat"} | arguments)["error"]


def test_a_database_without_pgvector(root):
    assert "no vector column" in root.tool("similarity_search", table_name="product", query_text="cat")["error"]


def test_a_chat_can_search_but_not_embed(api, vendors):
    vendors.script(Say(calls=[("similarity_search", {"table_name": "article", "query_text": "cat"})]), "Done.")
    assert api.ask("Anything on cats?").steps[0]["result"]["passages"][0]["text"] == CAT
    offered = [tool["name"] for tool in vendors.requests[0]["tools"]]
    assert ("similarity_search" in offered, "generate_embedding" in offered) == (True, False)


@pytest.fixture
def indexing_paused():
    """A change of model would send earlier tests' documents to the vendor, where they would use up the script."""
    eventually(lambda: not Document.objects.filter(embedded__lt=F("chunks")).exists(), 120)
    Document.objects.update(retry_at=timezone.now() + timedelta(hours=1))
    yield
    propagated()
    Document.objects.update(retry_at=None)


def test_embeddings_off_and_then_hosted(deployment, api, vendors, indexing_paused):
    vendors.script()
    with deployment.serve(TRUNKLINE_EMBEDDING_MODEL="off") as server:
        api = api.at(server)

        def errors():
            searched = api.tool("similarity_search", table_name="article", query_text="cat")
            return [searched["error"], api.tool("generate_embedding", text="cat")["error"]]

        assert ["Embeddings are off" in error for error in errors()] == [True, True]
        entry = ModelEntry.objects.create(provider="openai", name=unique("embedder"), embeds=True, is_default=True)
        try:
            embedded = eventually(lambda: api.tool("generate_embedding", text="cat")["data"])
            assert (embedded["provider"], embedded["embedding"]) == ("openai", vector("cat"))
            assert "article.embedding has 384" in errors()[0]
            vendors.script(Say(status=400))
            assert "openai" in api.tool("generate_embedding", text="cat")["error"]
        finally:
            entry.delete()
        eventually(lambda: errors()[1])


TEXTS = st.lists(st.text("ab é猫😀\n", max_size=60), max_size=8).map("".join)


@given(st.lists(st.sampled_from(["", "", "", " ", "\n"]), max_size=300), st.sampled_from("aé猫😀"), st.integers(10, 40))
def test_chunks_are_bounded_and_lose_nothing(gaps, first, size):
    letters = [chr(ord(first) + 0x100 + number) for number in range(len(gaps))]
    whole = "".join(letter + gap for letter, gap in zip(letters, gaps, strict=True))
    pieces = list(passages.chunks(whole, size))
    assert all(piece in whole and 0 < len(piece.encode()) <= 4 * size for piece in pieces)
    assert set("".join(pieces)) >= set(letters)


@given(st.lists(TEXTS, max_size=5), TEXTS, st.integers(10, 60), st.floats(0, 1), st.integers(10, 200))
def test_passages_fit_the_budget_and_start_with_the_best(texts, query, size, relevance, budget):
    rows = [Neighbour(number / 10, {}, {"body": body}) for number, body in enumerate(texts)]
    chosen, _ = passages.choose(rows, query, None, size=size, relevance=relevance, budget=budget)
    assert sum(len(passage.text.encode()) for passage in chosen) <= 4 * budget
    assert bool(chosen) == any(body.strip() for body in texts)
    assert all(0 <= one.score <= chosen[0].score <= 1 and one.text in texts[one.rank - 1] for one in chosen)
