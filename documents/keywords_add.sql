WITH occurrences AS MATERIALIZED (
    SELECT chunk_id, cardinality(words) AS length, word COLLATE "C", (7::bigint << least((place - 1) / 8, 60)::int) >> 2 AS windows
    FROM unnest(%(ids)s::bigint[], string_to_array(%(words)s, '|')) AS given(chunk_id, line),
         string_to_array(line, ' ') AS words,
         unnest(words) WITH ORDINALITY AS placed(word, place)
),
vocabulary AS MATERIALIZED (
    SELECT word, documents_term(%(language)s, word) COLLATE "C" AS term FROM (SELECT DISTINCT word FROM occurrences) AS once
),
posted AS (
    INSERT INTO documents_posting (collection_id, term, document_id, chunk_ids, counts, lengths, windows)
    SELECT %(collection)s, term, %(document)s, array_agg(chunk_id), array_agg(times), array_agg(length), array_agg(windows)
    FROM (SELECT term, chunk_id, length, count(*) AS times, bit_or(windows) AS windows
          FROM occurrences JOIN vocabulary USING (word) GROUP BY 1, 2, 3) AS counted
    GROUP BY term ORDER BY term
    RETURNING term, cardinality(chunk_ids) AS chunks
),
counted AS (
    INSERT INTO documents_term AS known (collection_id, term, chunks) SELECT %(collection)s, term, chunks FROM posted
    ON CONFLICT (collection_id, term) DO UPDATE SET chunks = known.chunks + excluded.chunks
)
UPDATE documents_collection AS collection
SET chunks = collection.chunks + document.chunks,
    words = collection.words + document.words,
    languages = array_append(array_remove(languages, document.language), document.language)
FROM documents_document AS document
WHERE document.id = %(document)s AND collection.id = %(collection)s
