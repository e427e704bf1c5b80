-- What the table $1 offers a search by meaning, as one JSON object. It names only columns that the role may read.
WITH RECURSIVE pgvector AS (
    SELECT extnamespace, extversion FROM pg_catalog.pg_extension WHERE extname = 'vector'
), readable AS (
    SELECT attnum, attname, attnotnull, atttypid, atttypmod
    FROM pg_catalog.pg_attribute
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
      AND has_column_privilege(attrelid, attnum, 'SELECT')
), layers AS (
    -- A domain is followed down to its base type, and may be what declares the dimensions.
    SELECT attnum, attname, atttypid, atttypmod FROM readable
    UNION ALL
    SELECT attnum, attname, typbasetype, greatest(atttypmod, typtypmod)
    FROM layers JOIN pg_catalog.pg_type t ON t.oid = atttypid
    WHERE typtype = 'd'
), typed AS (
    SELECT layers.*, typname, typnamespace, typcategory
    FROM layers JOIN pg_catalog.pg_type t ON t.oid = atttypid
    WHERE typtype <> 'd'
)
SELECT json_build_object(
    'schema', extnamespace::regnamespace,
    'version', extversion,
    'ef_search', current_setting('hnsw.ef_search', true),
    'probes', current_setting('ivfflat.probes', true),
    'vectors', ARRAY(
        SELECT json_build_object('name', attname, 'type', typname, 'dimensions', nullif(atttypmod, -1))
        FROM typed WHERE typname IN ('vector', 'halfvec') AND typnamespace = extnamespace ORDER BY attnum),
    'texts', ARRAY(SELECT attname FROM typed WHERE typcategory = 'S' ORDER BY attnum),
    'key', coalesce((
        SELECT array_agg(attname ORDER BY place)
        FROM pg_catalog.pg_index
        CROSS JOIN unnest(indkey) WITH ORDINALITY AS part (attnum, place)
        LEFT JOIN readable USING (attnum)
        WHERE indrelid = to_regclass($1) AND indisunique AND indisvalid AND indpred IS NULL AND place <= indnkeyatts
        GROUP BY indexrelid, indisprimary
        HAVING every(attnotnull IS TRUE)
        ORDER BY indisprimary DESC, count(*), indexrelid
        LIMIT 1), '{}')
)
FROM pgvector
