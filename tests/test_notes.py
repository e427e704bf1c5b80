"""Notes on a database, its tables and its columns."""

from importlib import import_module

import pytest
from django.apps import apps

from accounts import permissions
from databases import registration
from databases.models import Note
from tests.support.curation import curating
from tests.support.processes import eventually


@pytest.fixture
def curator(connect, postgres):
    with curating(connect(postgres.url("shop", "clerk"))) as api:
        yield api


def write(api, text, **place):
    return api.post(api.notes, json={"text": text, **place}).raise_for_status().json()


def test_notes_reach_the_tools_and_the_chat(curator, vendors):
    write(curator, "A franc is\na Swiss franc.")
    write(curator, "Merchandise.", table="public.PRODUCT")
    note = write(curator, "Wholesale only.", table="Order", column="Placed On")
    assert (note["table"], note["column"], note["author"]) == ('"Order"', '"Placed On"', curator.user.username)
    eventually(lambda: '"Placed On" date -- Wholesale only.' in curator.text("get_schema_info"))
    schema = curator.text("get_schema_info", table_name="product")
    assert "\n-- A franc is a Swiss franc.\n" in schema
    assert "-- Things for sale -- Merchandise." in schema
    (found,) = curator.tool("get_schema_info", search="wholesale")["data"]["tables"]
    assert [column["note"] for column in found["columns"]] == ["Wholesale only."]
    vendors.script("Fine.")
    curator.ask("Hello")
    assert b"Wholesale only." in vendors.calls[0].data


def test_a_note_is_replaced_and_deleted(curator):
    url = f"{curator.notes}/{write(curator, 'First.', table='bin')['id']}"
    assert curator.put(url, json={"text": "Second.", "table": "bin"}).status_code == 200
    assert [note["text"] for note in curator.get(curator.notes).json()["notes"]] == ["Second."]
    eventually(lambda: "Second." in curator.text("get_schema_info"))
    assert curator.delete(url).status_code == 200
    eventually(lambda: "Second." not in curator.text("get_schema_info"))
    assert [curator.delete(url).status_code, curator.put(url, json={"text": "x"}).status_code] == [404, 404]


def test_bad_notes_are_refused_with_the_reason(curator):
    for _ in range(4):
        write(curator, "x" * 1000, table="bin")
    for draft, reason in [
        ({"text": " "}, "cannot be blank"),
        ({"text": "x" * 1001}, "at most 1000 characters"),
        ({"text": "a\0b"}, "NUL"),
        ({"text": "x", "table": "BIN"}, "4,000 characters in all"),
        ({"text": "x", "table": "prodcut"}, "The nearest are: product"),
        ({"text": "x", "column": "price"}, "needs its table"),
        ({"text": "x", "table": "hr.employee", "column": "salary"}, "Its columns are: id, badge."),
        ({"text": "x", "tabel": "product"}, "unknown field"),
    ]:
        reply = curator.post(curator.notes, json=draft)
        assert (reply.status_code, reason in reply.json()["error"]) == (400, True), reply.text


def test_only_a_curator_of_that_database_writes(curator, connect, postgres, new_user):
    note, reader = write(curator, "Ours."), new_user()
    registration.save(curator.database, [reader.user])
    listed = eventually(lambda: reader.get(curator.notes).json().get("notes") and reader.get(curator.notes).json())
    assert listed == {"notes": [note], "mayCurate": False}
    for reply in (reader.post(curator.notes, json={"text": "x"}), reader.delete(f"{curator.notes}/{note['id']}")):
        assert (reply.status_code, ".curate" in reply.json()["error"]) == (403, True)
    with curating(connect(postgres.url("shop"))) as other:
        assert other.get(curator.notes).status_code == 403
        assert other.delete(f"{other.notes}/{note['id']}").status_code == 404


def test_a_note_without_a_readable_place_shows_only_in_the_admin(curator, staff):
    for table, column in (("hr.employee", "salary"), ("hr.review", ""), ("gone", "")):
        Note.objects.create(database=curator.database, table=table, column=column, text="Hidden.")
    draft = {"database": curator.database.pk, "table": "hr.employee", "column": "badge", "text": "Shown."}
    assert "has no column" in staff.post("/admin/databases/note/add/", draft | {"column": "nope"}).text
    assert staff.post("/admin/databases/note/add/", draft).status_code == 302
    eventually(lambda: "Shown." in curator.text("get_schema_info"))
    for reply in (
        curator.get(curator.notes).text,
        curator.text("get_schema_info"),
        curator.text("get_schema_info", search="hidden"),
    ):
        assert "Hidden." not in reply
    page = staff.get("/admin/databases/note/", {"database__id__exact": curator.database.pk}).text
    assert (page.count("is gone, or cannot be read"), page.count("In use")) == (3, 1)


def test_the_permission_is_made_for_older_databases_and_goes_with_its_database(connect, postgres):
    api = connect(postgres.url())
    permission = permissions.named(f"databases.{api.database.name}.curate")
    name = permission.get().name
    permission.delete()
    import_module("databases.migrations.0004_notes_and_verified_queries").define_curating(apps, None)
    assert permission.get().name == name
    assert not permission.get().group_set.exists()
    registration.delete(api.database)
    assert not permission.exists()
