-- Shortlists passages by keyword, adds the nearest by meaning, and scores each of them in full on both counts.
-- Every figure, how rare a word is included, comes from the caller's collections alone.
WITH asked AS MATERIALIZED (
    SELECT word, documents_term(language, word) COLLATE "C" AS term,
           ts_lexize((language || '_stem')::regdictionary, word) = '{}' AS stop
    FROM unnest(%(words)s::text[]) AS word, unnest(%(languages)s::text[]) AS language
),
counted AS (
    SELECT word, bool_or(stop) AS stop, array_agg(term) FILTER (WHERE chunks > 0) AS terms, coalesce(sum(chunks), 0) AS chunks
    FROM asked, LATERAL (SELECT sum(chunks) AS chunks FROM documents_term
                         WHERE collection_id = ANY (%(collections)s) AND term = asked.term) AS known
    GROUP BY word
),
words AS MATERIALIZED (
    SELECT terms, chunks, ln(1 + (greatest(%(chunks)s - chunks, 0) + 0.5)::float8 / (chunks + 0.5)::float8) AS idf,
           sum(chunks) OVER (ORDER BY chunks, word) AS postings_so_far,
           NOT stop OR bool_and(stop) OVER () AS telling
    FROM counted
    ORDER BY chunks = 0, chunks, word LIMIT 48
),
known_terms AS MATERIALIZED (
    SELECT idf, telling, unnest(terms) AS term FROM words
),
-- The rarest words make the shortlist, since the commonest cost the most to read and decide the least.
by_keyword AS (
    SELECT entry >> 20 AS chunk_id
    FROM words,
         LATERAL (SELECT unnest(entries) AS entry FROM documents_posting
                  WHERE collection_id = ANY (%(collections)s) AND term = ANY (terms)) AS posting
    WHERE chunks > 0 AND (postings_so_far <= %(most_postings)s OR postings_so_far = chunks)
    GROUP BY 1
    ORDER BY sum(idf * documents_saturated((entry >> 11) & 511, entry & 2047, %(mean_length)s)) DESC, 1 LIMIT %(shortlist)s
),
-- How this model's cosines spread, which sets what the keywords weigh against them. A few passages say little, so
-- they are counted together with ten of a usual spread.
cosines AS (
    SELECT avg(cosine) AS mean, sqrt((count(*) * var_pop(cosine) + 10 * 0.055 ^ 2) / (count(*) + 10)) AS spread
    FROM (SELECT -(embedding <#> %(vector)s::halfvec) AS cosine FROM documents_vector
          WHERE collection_id = ANY (%(collections)s) AND space = %(space)s LIMIT 300) AS sample
),
scored AS (
    SELECT chunk.id, matched.telling, -(vector.embedding <#> %(vector)s::halfvec) AS cosine,
           -- As a share of what the query could score, so that one in another language leaves it to the meaning.
           coalesce((matched.bm25 + closest.together) / 2 / (SELECT sum(idf) FROM words), 0) AS keywords
    FROM unnest(ARRAY(SELECT chunk_id FROM by_keyword UNION SELECT unnest(%(nearest)s::bigint[]))) AS shortlisted(id)
    CROSS JOIN LATERAL (SELECT id, length, terms, counts, windows FROM documents_chunk WHERE id = shortlisted.id OFFSET 0) AS chunk
    LEFT JOIN LATERAL (SELECT embedding FROM documents_vector WHERE chunk_id = chunk.id AND space + 0 = %(space)s OFFSET 0) AS vector ON true
    CROSS JOIN LATERAL (
        SELECT sum(idf * documents_saturated(counts[place], length, %(mean_length)s)) AS bm25, bool_or(telling) AS telling,
               array_agg(idf) AS idfs, array_agg(windows[place]) AS held_in
        FROM (SELECT idf, telling, array_position(chunk.terms, term) AS place FROM known_terms OFFSET 0) AS sought
        WHERE place IS NOT NULL
    ) AS matched
    -- How much of the query stands together in one window, which tells an answer from a passage on the same subject.
    CROSS JOIN LATERAL (
        SELECT max((SELECT sum(idf) FROM unnest(idfs, held_in) AS one(idf, held) WHERE (held >> at) & 1 = 1)) AS together
        FROM generate_series(0, least(greatest((length - 17) / 8, 0), 60)) AS at
    ) AS closest
),
best AS (
    -- A passage that still lacks its vector gets the cosine that usually goes with its keywords.
    SELECT id, coalesce((coalesce(cosine, least(mean + 14 * spread * keywords, 1)) + 12 * spread * keywords)
                        / (1 + 12 * spread), keywords) AS score
    FROM scored, cosines
    WHERE telling OR cosine >= %(unrelated_below)s
    ORDER BY score DESC, id LIMIT %(count)s
)
SELECT chunk.text, document.filename, document.id, chunk.page, round(score::numeric, 4)::float8, chunk.collection_id
FROM best
JOIN documents_chunk AS chunk USING (id)
JOIN documents_document AS document ON document.id = chunk.document_id
ORDER BY score DESC, chunk.id
