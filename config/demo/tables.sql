-- A column has the same name wherever it appears, which makes the schema easier on people and on small models.
CREATE TYPE release_format AS ENUM ('single', 'ep', 'album');
CREATE TYPE store_kind AS ENUM ('streaming', 'download', 'video');

CREATE TABLE territories (
    territory_code char(2) PRIMARY KEY,
    territory_name text NOT NULL,
    region text NOT NULL
);
COMMENT ON COLUMN territories.territory_code IS 'ISO country code, such as US';
COMMENT ON COLUMN territories.region IS 'Europe, North America, Latin America, Asia, Oceania or Africa';

CREATE TABLE stores (
    store_id integer PRIMARY KEY,
    store_name text NOT NULL,
    store_kind store_kind NOT NULL
);

CREATE TABLE accounts (
    account_id integer PRIMARY KEY,
    account_name text NOT NULL,
    royalty_rate numeric(3, 2) NOT NULL,
    signed_on date NOT NULL
);
COMMENT ON TABLE accounts IS 'Record labels that we distribute';
COMMENT ON COLUMN accounts.royalty_rate IS 'Share of gross revenue paid to the account';

CREATE TABLE artists (
    artist_id integer PRIMARY KEY,
    account_id integer NOT NULL REFERENCES accounts,
    artist_name text NOT NULL,
    genre text NOT NULL
);
COMMENT ON COLUMN artists.genre IS 'Such as Jazz or Hip-Hop';

CREATE TABLE releases (
    release_id integer PRIMARY KEY,
    artist_id integer NOT NULL REFERENCES artists,
    release_title text NOT NULL,
    release_format release_format NOT NULL,
    released_on date NOT NULL
);

CREATE TABLE statement_lines (
    line_id integer NOT NULL,
    release_id integer NOT NULL,
    store_id integer NOT NULL,
    territory_code char(2) NOT NULL,
    month date NOT NULL,
    units integer NOT NULL,
    gross_usd numeric(12, 2) NOT NULL,
    royalty_usd numeric(12, 2) NOT NULL
);
COMMENT ON TABLE statement_lines IS 'Raw revenue lines from the stores. Query the view revenue instead';

CREATE VIEW revenue AS
SELECT month, extract(year FROM month)::integer AS year, account_id, account_name, artist_id, artist_name, genre,
       release_id, release_title, release_format, store_id, store_name, store_kind,
       territory_code, territory_name, region, units, gross_usd, royalty_usd
FROM statement_lines
JOIN releases USING (release_id)
JOIN artists USING (artist_id)
JOIN accounts USING (account_id)
JOIN stores USING (store_id)
JOIN territories USING (territory_code);
COMMENT ON VIEW revenue IS 'One row per release, store, territory and month. Needs no joins: group and SUM it';
COMMENT ON COLUMN revenue.month IS 'First day of the month';
COMMENT ON COLUMN revenue.units IS 'Streams, views or downloads';
COMMENT ON COLUMN revenue.gross_usd IS 'Revenue earned';
COMMENT ON COLUMN revenue.royalty_usd IS 'Royalties paid to the account';
