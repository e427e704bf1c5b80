CREATE TYPE status AS ENUM ('open', 'on hold', 'it''s done');
CREATE TABLE product (
    id integer PRIMARY KEY,
    label text NOT NULL UNIQUE,
    price numeric(8, 2) DEFAULT 0,
    state status
);
COMMENT ON TABLE product IS 'Things for sale';
COMMENT ON COLUMN product.price IS 'In francs,
before tax';
INSERT INTO product SELECT n, 'p' || n, n * 1.5 FROM generate_series(1, 300) n;
CREATE INDEX product_price ON product (price) WHERE price > 10;
CREATE TABLE retired (id integer);

CREATE TABLE bin (row_no integer, place integer, PRIMARY KEY (row_no, place));
CREATE TABLE stock (
    product_id integer REFERENCES product,
    p integer,
    r integer,
    FOREIGN KEY (r, p) REFERENCES bin (row_no, place)
);
CREATE TABLE "Order" ("Id" integer, "Placed On" date);
INSERT INTO "Order" VALUES (1, '2025-05-05');
CREATE TABLE "order" (other text);

CREATE TABLE visit (day date, hits integer) PARTITION BY RANGE (day);
DO $$ BEGIN
    FOR n IN 0..39 LOOP
        EXECUTE format('CREATE TABLE visit_%s PARTITION OF visit FOR VALUES FROM (%L) TO (%L)',
                       n, date '2026-01-01' + n, date '2026-01-02' + n);
    END LOOP;
END $$;
CREATE MATERIALIZED VIEW product_count AS SELECT count(*) AS total FROM product;
COMMENT ON COLUMN product_count.total IS 'Products on file';

CREATE SCHEMA hr;
CREATE TABLE hr.employee (id integer PRIMARY KEY, badge text, salary integer);
CREATE TABLE hr.review (employee_id integer REFERENCES hr.employee);

CREATE FUNCTION triple(integer) RETURNS integer LANGUAGE sql AS 'SELECT $1 * 3';
CREATE FUNCTION label_of(wanted integer) RETURNS text LANGUAGE plpgsql AS $$
BEGIN RETURN (SELECT label FROM product WHERE id = wanted); END $$;
CREATE FUNCTION retire() RETURNS integer LANGUAGE sql AS 'INSERT INTO retired VALUES (1) RETURNING id';
CREATE FUNCTION litter(fail boolean) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_lock(7), set_config('search_path', 'pg_catalog', false);
    EXECUTE 'PREPARE leftover AS SELECT 1';
    RETURN 1 / (NOT fail)::integer;
END $$;
CREATE FUNCTION stubborn() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    BEGIN PERFORM pg_sleep(30); EXCEPTION WHEN query_canceled THEN NULL; END;
    PERFORM pg_sleep(30);
END $$;

GRANT SELECT ON ALL TABLES IN SCHEMA public TO clerk;
GRANT USAGE ON SCHEMA hr TO clerk;
GRANT SELECT (id, badge) ON hr.employee TO clerk;
