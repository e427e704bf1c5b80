WITH given AS MATERIALIZED (
    SELECT nextval('documents_chunk_id_seq') AS chunk_id, (number - 1) / 200 AS part, page, text,
           string_to_array(line, ' ') AS words
    FROM unnest(%(pages)s::int[], %(texts)s::text[], string_to_array(%(words)s, '|'))
         WITH ORDINALITY AS one(page, text, line, number)
),
occurrences AS MATERIALIZED (
    SELECT chunk_id, part, cardinality(words) AS length, word COLLATE "C",
           (7::bigint << least((place - 1) / 8, 60)::int) >> 2 AS windows
    FROM given, unnest(words) WITH ORDINALITY AS placed(word, place)
),
vocabulary AS MATERIALIZED (
    SELECT word, documents_term(%(language)s, word) COLLATE "C" AS term FROM (SELECT DISTINCT word FROM occurrences) AS once
),
held AS MATERIALIZED (
    SELECT chunk_id, part, length, term, count(*) AS times, bit_or(windows) AS windows
    FROM occurrences JOIN vocabulary USING (word) GROUP BY 1, 2, 3, 4
),
stored AS (
    INSERT INTO documents_chunk (id, collection_id, document_id, page, text, length, terms, counts, windows)
    SELECT chunk_id, %(collection)s, %(document)s, page, text, cardinality(words),
           coalesce(terms, '{}'), coalesce(counts, '{}'), coalesce(windows, '{}')
    FROM given LEFT JOIN (SELECT chunk_id, array_agg(term) AS terms, array_agg(times) AS counts, array_agg(windows) AS windows
                          FROM held GROUP BY chunk_id) AS own USING (chunk_id)
),
posted AS (
    INSERT INTO documents_posting (collection_id, term, document_id, part, entries)
    SELECT %(collection)s, term, %(document)s, part, array_agg((chunk_id << 20) + (least(times, 511) << 11) + least(length, 2047))
    FROM held GROUP BY term, part ORDER BY term
),
counted AS (
    INSERT INTO documents_term AS known (collection_id, term, chunks)
    SELECT %(collection)s, term, count(*) FROM held GROUP BY term ORDER BY term
    ON CONFLICT (collection_id, term) DO UPDATE SET chunks = known.chunks + excluded.chunks
)
UPDATE documents_collection AS collection
SET chunks = collection.chunks + document.chunks,
    words = collection.words + document.words,
    languages = array_append(array_remove(languages, document.language), document.language)
FROM documents_document AS document
WHERE document.id = %(document)s AND collection.id = %(collection)s
