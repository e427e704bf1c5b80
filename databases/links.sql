-- One JSON object for each result column that comes from a table: that column, then each that it refers to alone.
SELECT json_build_object(
    'position', origin.position - 1,
    'places', json_agg(json_build_object(
        'oid', c.oid::int8, 'schema', n.nspname, 'table', c.relname, 'on_path', pg_table_is_visible(c.oid),
        'column', a.attname) ORDER BY place.is_target, c.oid))
FROM pg_catalog.json_array_elements($1) WITH ORDINALITY AS origin (pair, position)
CROSS JOIN LATERAL (SELECT (pair ->> 0)::oid, (pair ->> 1)::int2) AS own (relation, number)
CROSS JOIN LATERAL (
    SELECT own.relation, own.number, false
    UNION
    SELECT k.confrelid, k.confkey[1], true
    FROM pg_catalog.pg_constraint k
    WHERE k.conrelid = own.relation AND k.contype = 'f' AND k.conkey = ARRAY[own.number]
      -- A key that refers to a partitioned table has a hidden copy for each partition.
      AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint p WHERE p.oid = k.conparentid AND p.conrelid = k.conrelid)
) AS place (relation, number, is_target)
JOIN pg_catalog.pg_class c ON c.oid = place.relation
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = place.number
GROUP BY origin.position
ORDER BY origin.position
