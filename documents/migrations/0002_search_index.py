import platform
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import DatabaseError, migrations

from core.errors import Unavailable

_LANGUAGES = """english french german italian spanish portuguese dutch swedish danish norwegian finnish hungarian turkish
    russian""".split()

_TABLES = """
-- With each of a passage's terms: how often it stands there, and a bit for each window that holds it. A window is 24
-- words, and one begins at every eighth. Rows are kept whole, so that scoring a passage reads one page.
CREATE TABLE documents_chunk (
    id bigserial PRIMARY KEY,
    collection_id bigint NOT NULL,
    document_id uuid NOT NULL REFERENCES documents_document ON DELETE CASCADE,
    page integer NOT NULL,
    length integer NOT NULL,
    terms text[] COLLATE "C" NOT NULL,
    counts smallint[] NOT NULL,
    windows bigint[] NOT NULL,
    text text NOT NULL
) WITH (toast_tuple_target = 8160);
CREATE INDEX ON documents_chunk (document_id, id);

-- In how many of a collection's passages a term stands.
CREATE TABLE documents_term (
    collection_id bigint NOT NULL REFERENCES documents_collection ON DELETE CASCADE,
    term text COLLATE "C" NOT NULL,
    chunks integer NOT NULL,
    PRIMARY KEY (collection_id, term)
) WITH (fillfactor = 80);

-- The passages that hold a term, among one part of 200 of a document's. An entry is a passage's id << 20, then the
-- term's count in 9 bits and the passage's length in 11. The key holds them too, so a term's are read in one sweep.
CREATE TABLE documents_posting (
    collection_id bigint NOT NULL,
    document_id uuid NOT NULL REFERENCES documents_document ON DELETE CASCADE,
    part smallint NOT NULL,
    term text COLLATE "C" NOT NULL,
    entries bigint[] NOT NULL,
    PRIMARY KEY (collection_id, term, document_id, part) INCLUDE (entries)
) WITH (autovacuum_vacuum_insert_scale_factor = 0.02);
CREATE INDEX ON documents_posting (document_id);

-- Of unit length. Each space gets an HNSW index when its first vector comes.
CREATE TABLE documents_vector (
    chunk_id bigint PRIMARY KEY REFERENCES documents_chunk ON DELETE CASCADE,
    collection_id bigint NOT NULL,
    space bigint NOT NULL,
    embedding halfvec NOT NULL
);
ALTER TABLE documents_vector ALTER embedding SET STORAGE MAIN;
CREATE INDEX ON documents_vector (collection_id, space);

-- Words come without accents, so that none can matter. The endings that a stemmer knows only with theirs get it back.
CREATE FUNCTION documents_term(language text, word text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT left(language, 3) || ':' || coalesce((ts_lexize(('documents_' || language)::regdictionary, CASE language
        WHEN 'french' THEN regexp_replace(regexp_replace(regexp_replace(word,
            'e(es?)$', 'é\\1'), '(?<=it)e(s?)$', 'é\\1'), '(?<=i)e(res?|rement)$|e(rent)$', 'è\\1\\2')
        WHEN 'italian' THEN regexp_replace(word, 'ita$', 'ità')
        WHEN 'spanish' THEN regexp_replace(word, 'cion$', 'ción')
        WHEN 'portuguese' THEN regexp_replace(regexp_replace(word, 'cao$', 'ção'), 'coes$', 'ções')
        ELSE word
    END))[1], word)
$$;

-- BM25's weight for a term's count, with k1 = 1.2 and b = 0.75, scaled to stay under 1.
CREATE FUNCTION documents_saturated(times float8, length float8, mean_length float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS 'SELECT times / (times + 0.3::float8 + 0.9::float8 * length / mean_length)';
"""


def add_pgvector(_: Any, editor: Any) -> None:
    # The embedded build would crash the server, on what an emulated processor often is.
    x86_linux = (platform.system(), platform.machine()) == ("Linux", "x86_64")
    if settings.EMBEDDED_CLUSTER and x86_linux and "avx2" not in Path("/proc/cpuinfo").read_text():
        raise Unavailable(
            "The embedded PostgreSQL's pgvector needs a processor with AVX2. In a virtual machine, pass the host's "
            "processor through. Else set TRUNKLINE_DATABASE_URL to a PostgreSQL of your own."
        )
    needed = "Trunkline's own database needs pgvector 0.8 or later"
    with editor.connection.cursor() as cursor:
        try:
            cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
        except DatabaseError as error:
            cause = str(error).partition("\n")[0]
            raise Unavailable(
                f"{needed} ({cause}). Install it, and have a superuser run CREATE EXTENSION vector there."
            ) from None
        cursor.execute("SELECT extversion FROM pg_extension WHERE extname = 'vector'")
        (version,) = cursor.fetchone()
    if [*map(int, version.split(".")[:2])] < [0, 8]:
        raise Unavailable(f"{needed}, and has {version}. Install a newer one, and run ALTER EXTENSION vector UPDATE.")


class Migration(migrations.Migration):
    dependencies = [("documents", "0001_initial")]

    operations = [
        migrations.RunPython(add_pgvector, migrations.RunPython.noop),
        # Unlike PostgreSQL's own, these keep stop words: BM25 weighs them, and some are names.
        migrations.RunSQL(
            [
                f"CREATE TEXT SEARCH DICTIONARY documents_{one} (TEMPLATE = snowball, LANGUAGE = {one})"
                for one in _LANGUAGES
            ],
            [f"DROP TEXT SEARCH DICTIONARY documents_{one}" for one in _LANGUAGES],
        ),
        migrations.RunSQL(
            [_TABLES],
            """DROP TABLE documents_vector, documents_posting, documents_term, documents_chunk;
               DROP FUNCTION documents_term, documents_saturated""",
        ),
    ]
