-- Only the counts: passages, postings and vectors go with their document's row.
WITH gone AS MATERIALIZED (
    SELECT term, sum(cardinality(entries)) AS chunks FROM documents_posting
    WHERE document_id = ANY (%(documents)s::uuid[]) GROUP BY term
),
forgotten AS (
    DELETE FROM documents_term AS known USING gone
    WHERE collection_id = %(collection)s AND known.term = gone.term AND known.chunks = gone.chunks
),
lessened AS (
    UPDATE documents_term AS known SET chunks = known.chunks - gone.chunks FROM gone
    WHERE collection_id = %(collection)s AND known.term = gone.term AND known.chunks > gone.chunks
)
UPDATE documents_collection AS collection
SET chunks = collection.chunks - less.chunks, words = collection.words - less.words
FROM (SELECT coalesce(sum(chunks), 0) AS chunks, coalesce(sum(words), 0) AS words FROM documents_document
      WHERE id = ANY (%(documents)s::uuid[])) AS less
WHERE id = %(collection)s
