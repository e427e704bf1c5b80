-- Checking and indexing once, after the load, is several times quicker than row by row.
ALTER TABLE revenue_lines
    ADD PRIMARY KEY (id),
    ADD FOREIGN KEY (release_id) REFERENCES releases,
    ADD FOREIGN KEY (store_id) REFERENCES stores,
    ADD FOREIGN KEY (territory_code) REFERENCES territories;
CREATE INDEX ON revenue_lines (release_id);
CREATE INDEX ON revenue_lines (month);
CREATE INDEX ON releases (artist_id);
CREATE INDEX ON artists (account_id);
ANALYZE territories, stores, accounts, artists, releases, revenue_lines;
