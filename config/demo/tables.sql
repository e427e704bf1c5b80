CREATE TYPE release_format AS ENUM ('single', 'ep', 'album');
CREATE TYPE store_kind AS ENUM ('streaming', 'download', 'video');

CREATE TABLE territories (
    code char(2) PRIMARY KEY,
    name text NOT NULL,
    region text NOT NULL
);
COMMENT ON COLUMN territories.code IS 'ISO country code, such as US';
COMMENT ON COLUMN territories.region IS 'Europe, North America, Latin America, Asia, Oceania or Africa';

CREATE TABLE stores (
    id integer PRIMARY KEY,
    name text NOT NULL,
    kind store_kind NOT NULL
);

CREATE TABLE accounts (
    id integer PRIMARY KEY,
    name text NOT NULL,
    royalty_rate numeric(3, 2) NOT NULL,
    signed_on date NOT NULL
);
COMMENT ON TABLE accounts IS 'Record labels that we distribute';
COMMENT ON COLUMN accounts.royalty_rate IS 'Share of gross revenue paid to the account';

CREATE TABLE artists (
    id integer PRIMARY KEY,
    account_id integer NOT NULL REFERENCES accounts,
    name text NOT NULL,
    genre text NOT NULL
);
COMMENT ON COLUMN artists.genre IS 'Such as Jazz or Hip-Hop';

CREATE TABLE releases (
    id integer PRIMARY KEY,
    artist_id integer NOT NULL REFERENCES artists,
    title text NOT NULL,
    format release_format NOT NULL,
    released_on date NOT NULL
);

CREATE TABLE revenue_lines (
    id integer NOT NULL,
    release_id integer NOT NULL,
    store_id integer NOT NULL,
    territory_code char(2) NOT NULL,
    month date NOT NULL,
    units integer NOT NULL,
    gross_usd numeric(12, 2) NOT NULL,
    royalty_usd numeric(12, 2) NOT NULL
);
COMMENT ON TABLE revenue_lines IS 'What a release earned in one store, territory and month';
COMMENT ON COLUMN revenue_lines.month IS 'First day of the month';
COMMENT ON COLUMN revenue_lines.units IS 'Streams, views or downloads';
COMMENT ON COLUMN revenue_lines.gross_usd IS 'Revenue';
COMMENT ON COLUMN revenue_lines.royalty_usd IS 'Paid to the account';

CREATE VIEW revenue AS
SELECT l.month, extract(year FROM l.month)::integer AS year, ac.name AS account, ar.name AS artist, ar.genre,
       r.title AS release, r.format, s.name AS store, s.kind AS store_kind, t.name AS territory, t.region,
       l.units, l.gross_usd, l.royalty_usd
FROM revenue_lines l
JOIN releases r ON r.id = l.release_id
JOIN artists ar ON ar.id = r.artist_id
JOIN accounts ac ON ac.id = ar.account_id
JOIN stores s ON s.id = l.store_id
JOIN territories t ON t.code = l.territory_code;
COMMENT ON VIEW revenue IS 'revenue_lines with all names joined in. Use it alone for questions about revenue or units';
COMMENT ON COLUMN revenue.territory IS 'Country name, such as United States';
