-- Checking and indexing once, after the load, is several times quicker than row by row.
ALTER TABLE statement_lines
    ADD PRIMARY KEY (line_id),
    ADD FOREIGN KEY (release_id) REFERENCES releases,
    ADD FOREIGN KEY (store_id) REFERENCES stores,
    ADD FOREIGN KEY (territory_code) REFERENCES territories;
CREATE INDEX ON statement_lines (release_id);
CREATE INDEX ON statement_lines (month);
CREATE INDEX ON releases (artist_id);
CREATE INDEX ON artists (account_id);
ANALYZE territories, stores, accounts, artists, releases, statement_lines;
