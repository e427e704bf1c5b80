-- Each check returns rows of (is it a problem, what was seen), the worst first. NULL means that the role cannot tell.

-- check: cache
SELECT reads + hits > 100000 AND hits < 0.9 * (reads + hits),
       format('%s%% of %s block reads were served from shared buffers.',
              round(100.0 * hits / nullif(reads + hits, 0), 1), reads + hits)
FROM (SELECT blks_read AS reads, blks_hit AS hits FROM pg_stat_database WHERE datname = current_database()) counts

-- check: bloat
-- Compares each size with what the planner's row count and column widths call for.
WITH width AS MATERIALIZED (
    SELECT schemaname, tablename, attname, avg_width * (1 - null_frac) AS bytes FROM pg_stats WHERE NOT inherited
), relation AS (
    SELECT c.oid, c.relpages, c.reltuples, i.indexrelid IS NOT NULL AS is_index,
           coalesce(substring(c.reloptions::text FROM 'fillfactor=(\d+)')::int,
                    CASE WHEN i.indexrelid IS NULL THEN 100 ELSE 90 END) / 100.0 AS fill,
           ceil(sum(w.bytes) / 8) * 8 + CASE WHEN i.indexrelid IS NULL THEN 28 ELSE 12 END AS row_bytes,
           every(w.bytes IS NOT NULL) AS measured
    FROM pg_class c
    LEFT JOIN pg_index i ON i.indexrelid = c.oid
    JOIN pg_class t ON t.oid = coalesce(i.indrelid, c.oid)
    JOIN pg_namespace n ON n.oid = t.relnamespace
    JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
                       AND (i.indkey IS NULL OR a.attnum = ANY (i.indkey))
    LEFT JOIN width w ON (w.schemaname, w.tablename, w.attname) = (n.nspname, t.relname, a.attname)
    WHERE c.relpages > 1000 AND c.reltuples >= 0
      AND (c.relkind IN ('r', 'm') OR i.indexprs IS NULL AND c.relam = (SELECT oid FROM pg_am WHERE amname = 'btree'))
    GROUP BY c.oid, i.indexrelid
), sized AS (
    SELECT oid, is_index, measured,
           relpages * current_setting('block_size')::numeric AS size, reltuples * row_bytes / fill AS needed
    FROM relation
)
(SELECT true, format('%s takes %s and needs about %s. %s', oid::regclass, pg_size_pretty(size),
                    pg_size_pretty(round(needed::numeric)),
                    CASE WHEN is_index THEN 'REINDEX CONCURRENTLY would shrink it.'
                         ELSE 'VACUUM FULL (which locks it) or pg_repack would shrink it.' END)
 FROM sized WHERE measured AND size > 2 * needed ORDER BY size - needed DESC)
UNION ALL
SELECT NULL, format('%s large tables and indexes were not checked: they lack statistics that this role may read.', count(*))
FROM sized WHERE NOT measured HAVING count(*) > 0

-- check: dead_rows
SELECT true, format('%s has %s dead rows to %s live ones. VACUUM it, and look for a long transaction.',
                    relid::regclass, n_dead_tup, n_live_tup)
FROM pg_stat_user_tables WHERE n_dead_tup > greatest(10000, n_live_tup / 2) ORDER BY n_dead_tup DESC

-- check: unused_indexes
SELECT true, format('%s on %s (%s) has had no scan on this server since %s. Check the replicas before dropping it.',
                    s.indexrelid::regclass, s.relid::regclass, pg_size_pretty(c.relpages * 8192::int8),
                    coalesce((SELECT stats_reset::date::text FROM pg_stat_database WHERE datname = current_database()),
                             'statistics began'))
FROM pg_stat_user_indexes s JOIN pg_index i USING (indexrelid) JOIN pg_class c ON c.oid = indexrelid
WHERE s.idx_scan = 0 AND i.indisvalid AND NOT i.indisunique AND NOT i.indisexclusion AND c.relpages >= 128
ORDER BY c.relpages DESC

-- check: duplicate_indexes
-- An index is redundant if another starts with the same columns, in the same order and with the same rules.
WITH keyed AS MATERIALIZED (
    SELECT i.indexrelid, i.indrelid, c.relam, i.indisunique, i.indisprimary, i.indisexclusion,
           concat(i.indimmediate, to_jsonb(i) -> 'indnullsnotdistinct') AS rules,
           i.indisreplident OR i.indexrelid IN (SELECT conindid FROM pg_constraint WHERE contype = 'f') AS relied_on,
           i.indnatts > i.indnkeyatts AS includes, string_to_array(i.indkey::text, ' ') AS columns,
           (SELECT amname = 'btree' FROM pg_am WHERE oid = c.relam) AS btree,
           concat(pg_get_expr(i.indexprs, i.indrelid), '|', pg_get_expr(i.indpred, i.indrelid)) AS expressions,
           ARRAY(SELECT (i.indkey[k], i.indclass[k], i.indcollation[k], i.indoption[k])::text
                 FROM generate_series(0, i.indnkeyatts - 1) k) AS keys
    FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
    WHERE i.indisvalid AND NOT c.relispartition AND c.oid >= 16384
      AND i.indrelid IN (SELECT indrelid FROM pg_index GROUP BY 1 HAVING count(*) > 1)
)
SELECT true, format('%s on %s adds nothing to %s.', a.indexrelid::regclass, a.indrelid::regclass,
                    min(b.indexrelid::regclass::text))
FROM keyed a JOIN keyed b USING (indrelid, relam, expressions)
WHERE NOT a.indisexclusion AND NOT a.relied_on AND (NOT a.indisunique OR a.rules = b.rules)
  AND a.keys = b.keys[:cardinality(a.keys)] AND (NOT a.includes OR a.columns <@ b.columns)
  AND CASE WHEN a.keys <> b.keys THEN a.btree AND NOT a.indisunique
           ELSE (a.indisprimary, a.indisunique, a.relied_on, cardinality(a.columns), b.indexrelid)
              < (b.indisprimary, b.indisunique, b.relied_on, cardinality(b.columns), a.indexrelid) END
GROUP BY a.indexrelid, a.indrelid ORDER BY 2

-- check: invalid_indexes
SELECT true, format('%s on %s is invalid, so no query uses it. Unless it is being built, REINDEX or drop it.',
                    indexrelid::regclass, indrelid::regclass)
FROM pg_index WHERE NOT indisvalid ORDER BY 2

-- check: wraparound
SELECT age > 1000000000 OR age > 1.5 * current_setting(setting)::int8,
       format('The oldest unfrozen %s, in the database %s, is %s old: %s%% of the way to wraparound.',
              kind, datname, age, round(100.0 * age / 2147483647, 1))
FROM ((SELECT 'transaction', 'autovacuum_freeze_max_age', datname, age(datfrozenxid)
       FROM pg_database ORDER BY 4 DESC LIMIT 1)
      UNION ALL
      (SELECT 'multixact', 'autovacuum_multixact_freeze_max_age', datname, mxid_age(datminmxid)
       FROM pg_database ORDER BY 4 DESC LIMIT 1)) oldest (kind, setting, datname, age)

-- check: sequences
-- A bigint sequence that feeds an integer column runs out where the column does.
WITH fed AS (
    SELECT d.objid AS seqrelid, d.refobjid AS relid, d.refobjsubid AS attnum
    FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.refclassid = 'pg_class'::regclass AND d.deptype = 'i'
    UNION
    SELECT d.refobjid, f.adrelid, f.adnum
    FROM pg_depend d JOIN pg_attrdef f ON f.oid = d.objid
    WHERE d.classid = 'pg_attrdef'::regclass AND d.refclassid = 'pg_class'::regclass
), used AS (
    SELECT s.seqrelid, CASE WHEN s.seqincrement > 0 THEN least(s.seqstart, 0) ELSE greatest(s.seqstart, 0) END::numeric AS first,
           has_sequence_privilege(s.seqrelid, 'SELECT, USAGE') AS readable,
           CASE WHEN has_sequence_privilege(s.seqrelid, 'SELECT, USAGE') THEN pg_sequence_last_value(s.seqrelid) END AS latest,
           CASE WHEN s.seqincrement > 0 THEN least(s.seqmax, room.most) ELSE greatest(s.seqmin, -room.most) END AS last
    FROM pg_sequence s
    JOIN pg_class c ON c.oid = s.seqrelid AND c.relpersistence = 'p'
    LEFT JOIN (SELECT seqrelid, min(CASE a.atttypid WHEN 21 THEN 32767 WHEN 23 THEN 2147483647 END) AS most
               FROM fed JOIN pg_attribute a ON (a.attrelid, a.attnum) = (fed.relid, fed.attnum)
               GROUP BY seqrelid) room USING (seqrelid)
    WHERE NOT s.seqcycle
)
(SELECT true, format('%s is at %s, and ends at %s. Widen it and its column to bigint.', seqrelid::regclass, latest, last)
 FROM used WHERE (latest - first) / nullif(last - first, 0) > 0.75 ORDER BY (latest - first) / nullif(last - first, 0) DESC)
UNION ALL
SELECT NULL, format('This role may not read %s sequences, so they were not checked.', count(*))
FROM used WHERE NOT readable HAVING count(*) > 0

-- check: connections
SELECT count(*) > 0.8 * current_setting('max_connections')::int,
       format('%s of %s connections are in use.', count(*), current_setting('max_connections'))
FROM pg_stat_activity WHERE datid IS NOT NULL AND usesysid IS NOT NULL AND coalesce(backend_type, 'client backend') = 'client backend'
UNION ALL
(SELECT true, format('Process %s (%s) has been idle in a transaction for %s, which holds back VACUUM.',
                     pid, usename, date_trunc('second', now() - state_change))
 FROM pg_stat_activity WHERE state LIKE 'idle in transaction%' AND state_change < now() - interval '5 minutes'
 ORDER BY state_change)
UNION ALL
SELECT NULL, 'Grant this role pg_monitor to see what other roles'' sessions are doing.'
WHERE NOT pg_has_role('pg_read_all_stats', 'USAGE')

-- check: locks
SELECT true, format('Process %s (%s) waits for %s on %s, held up by process %s.', l.pid, a.usename, l.mode,
                    CASE WHEN a.datname = current_database() AND l.relation IS NOT NULL THEN l.relation::regclass::text
                         ELSE 'a ' || l.locktype END,
                    array_to_string(pg_blocking_pids(l.pid), ', '))
FROM pg_locks l JOIN pg_stat_activity a USING (pid) WHERE NOT l.granted ORDER BY a.query_start

-- check: replication
SELECT CASE WHEN state IS NOT NULL THEN state <> 'streaming' OR behind > 2 ^ 26 OR coalesce(replay_lag > '1 minute', false) END,
       CASE WHEN state IS NULL THEN format('Grant this role pg_monitor to see how far the replica %s is behind.', application_name)
            ELSE format('The replica %s is %s and %s behind (%s).', application_name, state, pg_size_pretty(behind),
                        coalesce(replay_lag::text, 'no delay')) END
FROM pg_stat_replication, LATERAL (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_receive_lsn()
                                               ELSE pg_current_wal_lsn() END - replay_lsn AS behind) lag
UNION ALL
SELECT true, format('The slot %s is inactive, and keeps %s of WAL.', slot_name,
                    pg_size_pretty(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()
                                        ELSE pg_current_wal_lsn() END - restart_lsn))
FROM pg_replication_slots WHERE NOT active AND restart_lsn IS NOT NULL
UNION ALL
SELECT NOT receiving OR coalesce(behind > 2 ^ 26 OR behind > 0 AND now() - pg_last_xact_replay_timestamp() > '1 minute', false),
       format('This server is a replica that is %sreceiving WAL, with %s left to replay.',
              CASE WHEN NOT receiving THEN 'not ' END, pg_size_pretty(greatest(behind, 0)))
FROM (SELECT EXISTS (SELECT FROM pg_stat_wal_receiver), pg_last_wal_receive_lsn() - pg_last_wal_replay_lsn()) own (receiving, behind)
WHERE pg_is_in_recovery()
