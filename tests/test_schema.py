import pytest

from tests.support.processes import eventually


def describe(api, **arguments):
    return api.text("get_schema_info", **arguments).partition("\n\n")[2]


def test_one_table_in_full(clerk):
    heading, *lines = describe(clerk, table_name="product").split("\n  ")
    assert heading.startswith("TABLE product ")
    assert heading.endswith("-- Things for sale")
    assert lines == [
        "id integer PRIMARY KEY",
        "label text NOT NULL UNIQUE",
        "price numeric(8,2) DEFAULT 0 -- In francs, before tax",
        "state status ('open', 'on hold', 'it''s done')",
        "INDEX product_price btree (price) WHERE (price > (10)::numeric)",
        "UNIQUE INDEX product_label_key btree (label)",
        "<- stock (product_id) REFERENCES product(id)",
    ]


def test_a_key_of_several_columns_keeps_its_pairs(clerk):
    assert "FOREIGN KEY (r, p) REFERENCES bin(row_no, place)" in describe(clerk, table_name="stock")
    (table,) = clerk.tool("get_schema_info", table_name="bin")["data"]["tables"]
    assert table["primaryKey"] == ["row_no", "place"]
    assert table["referencedBy"] == [
        {"table": "stock", "columns": ["r", "p"], "targetTable": "bin", "targetColumns": ["row_no", "place"]}
    ]


@pytest.mark.parametrize("name", ["Order", '"Order"', "public.Order", 'public."Order"'])
def test_letter_case_picks_the_table_and_names_come_quoted(clerk, name):
    assert describe(clerk, table_name=name) == 'TABLE "Order"\n  "Id" integer\n  "Placed On" date'


def test_letter_case_is_forgiven_where_it_is_not_ambiguous(clerk):
    assert describe(clerk, table_name="order") == 'TABLE "order"\n  other text'
    assert describe(clerk, table_name="RETIRED") == "TABLE retired\n  id integer"


def test_partitions_fold_into_their_parent(clerk):
    listing = describe(clerk)
    assert "PARTITIONED TABLE visit (40 partitions)\n  day date" in listing
    assert "visit_7" not in listing
    assert "TABLE visit_7 (partition of visit)" in describe(clerk, include_partitions=True)
    assert "TABLE visit_7 (partition of visit)" in describe(clerk, table_name="visit", include_partitions=True)


def test_materialized_views_and_their_comments(clerk):
    assert describe(clerk, table_name="product_count") == (
        "MATERIALIZED VIEW product_count\n  total bigint -- Products on file"
    )


def test_only_what_the_role_may_read(clerk, any_root):
    assert describe(clerk, schema_name="hr") == "TABLE hr.employee\n  id integer PRIMARY KEY\n  badge text"
    assert "review" not in describe(clerk, table_name="employee")
    assert "salary" in describe(any_root, schema_name="hr")
    assert "<- hr.review" in describe(any_root, table_name="employee")


def test_compact_lists_names_only(clerk):
    listing = describe(clerk, compact=True)
    assert "TABLE stock\n" in listing
    assert "integer" not in listing


def test_a_wrong_name_gets_the_nearest(clerk):
    assert describe(clerk, table_name="prodcuts").startswith(
        "No tables found matching your criteria. The nearest names are: product"
    )
    assert describe(clerk, schema_name="nowhere").endswith("Schemas: hr, public.")


@pytest.mark.parametrize(
    ("search", "first"),
    [
        ("products", "TABLE product "),
        ("francs", "TABLE product "),
        ("badges", "TABLE hr.employee"),
        ("stok", "TABLE stock"),
    ],
)
def test_search_by_name_column_or_comment(clerk, search, first):
    assert describe(clerk, search=search).startswith(first)


def test_a_change_shows_within_seconds(connect, postgres, own_shop):
    api = connect(postgres.url(own_shop))
    assert describe(api, vector_tables_only=True).startswith("No tables found")
    postgres.sql("CREATE EXTENSION vector; CREATE TABLE passage (embedding vector(3))", own_shop)
    eventually(lambda: describe(api, vector_tables_only=True) == "TABLE passage\n  embedding vector(3)")


def test_a_locked_table_is_still_described(connect, postgres, own_shop):
    postgres.sql("INSERT INTO visit VALUES ('2026-01-01'), ('2026-01-02'); ANALYZE visit_0, visit_1", own_shop)
    api = connect(postgres.url(own_shop))
    assert describe(api, table_name="visit").startswith("PARTITIONED TABLE visit (about 2 rows, 40 partitions)")
    with postgres.connect(own_shop) as holder, holder.transaction():
        holder.execute("LOCK product")
        text = describe(api, table_name="product")
    assert "label text" in text
    assert "Defaults and indexes are left out" in text


def test_a_huge_schema_is_cut_and_says_so(connect, postgres, own_shop):
    postgres.sql("".join(f"CREATE TABLE shipment_archive_{n} (id int);" for n in range(1200)), own_shop)
    columns = ", ".join(f"c{n} int" for n in range(400))
    comments = "".join(f"COMMENT ON COLUMN wide.c{n} IS '{'word ' * 200}';" for n in range(400))
    postgres.sql(f"CREATE TABLE wide ({columns}); {comments}", own_shop)
    api = connect(postgres.url(own_shop))
    listing = describe(api)
    assert len(listing) < 8_000
    assert " of 1211 tables, from the schemas hr, public." in listing
    assert describe(api, search="shipment archives 77").startswith("TABLE shipment_archive_77\n")
    wide = describe(api, table_name="wide")
    assert len(wide) < 101_000
    assert " of 400 columns" in wide
