"""Verified queries: saved, offered, run, published, recognised and withheld."""

import asyncio
import json
from unittest.mock import AsyncMock

import pytest

from accounts import permissions
from accounts.models import AuditEvent
from config.demo import context
from databases import registration, verified
from databases.models import Database
from tests.support.api import unique
from tests.support.curation import curating, parameter, tools, verify
from tests.support.processes import eventually
from tests.support.vendors import Say, sql

QUESTION = "Which products cost less than 4 francs?"
CHEAP = "SELECT label FROM product WHERE price < $1 AND label <> $2 ORDER BY id"
PARAMETERS = parameter("below", "numeric", "4"), parameter("but", "text", "it's")


@pytest.fixture
def curator(connect, postgres):
    with curating(connect(postgres.url("shop", "clerk"))) as api:
        yield api


@pytest.fixture
def cheap(curator):
    return verify(curator, QUESTION, CHEAP, *PARAMETERS, toolName=unique("cheap"), description="Cheap products.")


def run(api, query, **given):
    return api.tool("run_verified_query", id=query["id"], parameters=given)


def test_it_runs_by_id_and_as_a_tool_through_every_door(curator, cheap, vendors):
    name, given = cheap["toolName"], {"below": 5, "but": "p2"}
    assert cheap["exampleSql"] == "SELECT label FROM product WHERE price < 4 AND label <> 'it''s' ORDER BY id"
    result = run(curator, cheap, **given)["data"]
    assert result["rows"] == [["p1"], ["p3"]]
    assert (result["verified"]["question"], result["verified"]["verifiedBy"]) == (QUESTION, curator.user.username)
    assert curator.tool(name, **given)["data"] == result
    assert curator.text(name, **given, offset=1).endswith("label\np3")
    schema = tools(curator)[name]["inputSchema"]
    assert ({k: v["type"] for k, v in schema["properties"].items()}, schema["required"]) == (
        {"below": "number", "but": "string"},
        ["below", "but"],
    )
    vendors.script(Say(calls=[(name, given)]), "Two.")
    assert curator.ask("Go on.", chat := curator.new_chat()).steps[0]["result"] == result
    assert curator.messages(chat)["data"][1]["thinkingSteps"][0]["result"] == result
    assert name.encode() in vendors.calls[0].data
    audited = AuditEvent.objects.filter(action=name, database=curator.database.name, outcome="ok")
    eventually(lambda: {row.door for row in audited.all()} == {"rest", "mcp", "chat"})


def test_values_are_bound_typed_and_capped(curator):
    kinds = {"text": "a", "integer": "-1", "bigint": "1", "numeric": "1.5", "boolean": "true", "date": "2025-01-31"}
    kinds["timestamptz"] = "2025-01-31T10:00:00Z"
    query = verify(
        curator,
        "Echo",
        "SELECT 'é$1', $1, 1-$2, $3, $4, $5, $6 + 1, $7 > '2025-01-01' FROM generate_series(1, 500)",
        *(parameter(kind, kind, example) for kind, example in kinds.items()),
    )
    result = run(curator, query, **kinds)["data"]
    assert result["rows"][0] == ["é$1", "a", "2", "1", "1.5", "t", "2025-02-01", "t"]
    assert (result["rowCount"], result["truncated"]) == (100, True)
    assert curator.rows(query["exampleSql"]) == result["rows"]
    for name, wrong in [("integer", "1; --"), ("integer", 2**31), ("numeric", "NaN"), ("date", "soon"), ("text", "\0")]:
        assert f"{name} takes a value of type" in run(curator, query, **kinds | {name: wrong})["error"]
    assert "Missing parameter: bigint" in run(curator, query)["error"]
    assert "Unknown parameter: extra" in run(curator, query, **kinds, extra=1)["error"]
    sent = "SELECT $1, query FROM pg_stat_activity WHERE pid = pg_backend_pid()"
    quoted = "x' OR '1'='1"
    ((value, seen),) = run(curator, verify(curator, "Sent", sent, parameter("v", "text", "")), v=quoted)["data"]["rows"]
    assert (value, sent in seen) == (quoted, True)


def test_what_cannot_be_verified_is_refused_with_the_reason(curator, cheap):
    one, published = [parameter("n", "integer", "1")], {"description": "A tool."}
    for draft, reason in [
        ({"sql": "DELETE FROM product"}, "one SELECT that only reads"),
        ({"sql": "WITH gone AS (DELETE FROM product RETURNING id) TABLE gone"}, "one SELECT that only reads"),
        ({"sql": "SELECT 1; SELECT 2"}, "2 statements"),
        ({"sql": "SELECT set_config('work_mem', '1MB', true)"}, "volatile"),
        ({"sql": "SELECT nope FROM product"}, '"nope" does not exist'),
        ({"sql": "SELECT salary FROM hr.employee"}, "permission denied"),
        ({"sql": "SELECT " + "1+" * 4000 + "1"}, "too deeply"),
        ({"sql": "SELECT $2", "parameters": one}, "It uses $2, of 1 declared"),
        ({"sql": "SELECT $1, $2", "parameters": one * 2}, "a name of its own"),
        ({"sql": "SELECT $1", "parameters": [parameter("n", "date", "soon")]}, "takes a value of type date"),
        ({"sql": "SELECT 1 FROM product WHERE label = $1", "parameters": one}, "text = integer"),
        ({"question": QUESTION.upper()}, "already has a verified query"),
        ({"question": "x" * 501}, "at most 500"),
        ({"toolName": "mine"}, "needs one"),
        ({"toolName": "No spaces", **published}, "small letters"),
        ({"toolName": "query_database", **published}, "built-in"),
        ({"toolName": "authenticate_user", **published}, "built-in"),
        ({"toolName": cheap["toolName"], **published}, "published under that name"),
    ]:
        reply = curator.post(curator.queries, json={"question": "Why?", "sql": "SELECT 1"} | draft)
        assert (reply.status_code in (400, 403), reason in reply.json()["error"]) == (True, True), reply.text
    assert curator.get(curator.queries).json()["queries"] == [cheap]


def test_it_is_replaced_and_deleted(curator, cheap):
    url = f"{curator.queries}/{cheap['id']}"
    assert curator.put(url, json={"question": QUESTION, "sql": "SELECT 7"}).json()["id"] == cheap["id"]
    eventually(lambda: cheap["toolName"] not in tools(curator))
    assert run(curator, cheap)["data"]["rows"] == [["7"]]
    assert [curator.delete(url).status_code, curator.delete(url).status_code] == [200, 404]
    eventually(lambda: "run_verified_query" not in tools(curator))
    assert "no verified query" in run(curator, cheap)["error"]


def test_it_is_only_for_those_who_may_query_its_database(curator, cheap, root, new_user):
    assert not {"run_verified_query", cheap["toolName"]} & tools(root).keys()
    assert root.tool(cheap["toolName"])["error"].startswith("Unknown tool")
    assert "no verified query" in run(root, cheap)["error"]
    assert root.get(curator.queries).status_code == 403
    registration.save(curator.database, [(reader := new_user()).user])
    eventually(lambda: cheap["toolName"] in tools(reader))
    assert reader.delete(f"{curator.queries}/{cheap['id']}").status_code == 403
    reader.user.groups.clear()
    eventually(lambda: cheap["toolName"] not in tools(reader))
    assert "tools.run_verified_query.use" in reader.tool(cheap["toolName"], below=1, but="")["error"]


def test_the_schema_tool_offers_those_that_are_alike(curator, cheap):
    verify(curator, "How many bins are in each row?", "SELECT count(*) FROM bin" + " " * 3000 + "GROUP BY row_no")
    found = curator.text("get_schema_info", search="What products cost less than 90 francs?")
    assert f"{CHEAP}\n$1 is below (numeric), such as 4." in found
    assert "bins" not in found
    assert "Verified" not in curator.text("get_schema_info", search="Which of the visits are in March?")
    overview = curator.text("get_schema_info")  # too long in full
    assert (QUESTION in overview, "bins" in overview, CHEAP in overview) == (True, True, False)


def test_a_chats_own_sql_is_badged_only_if_it_is_the_same_query(curator, cheap, vendors):
    twice = "SELECT id FROM product WHERE id IN ($1, 3) AND id >= $1 AND $2 < current_date ORDER BY $3"
    declared = parameter("n", "integer", "0"), parameter("d", "date", "2020-01-01"), parameter("o", "integer", "1")
    ordinal = verify(curator, "Ordinal", twice, *declared)
    twice = verify(curator, "Twice", twice.removesuffix(" ORDER BY $3"), *declared[:2])
    same = "select LABEL\nfrom product where price< -9.5 and (label != 'x') order by id; -- done"
    cases = {
        cheap["exampleSql"]: QUESTION,
        same: QUESTION,
        twice["exampleSql"]: "Twice",
        twice["exampleSql"].replace("DATE ", "").replace("(0", "( 0"): "Twice",
        twice["exampleSql"].replace(">= 0", ">= 1"): None,
        twice["exampleSql"].replace(", 3", ", 4"): None,
        twice["exampleSql"].replace("DATE", "TIMESTAMP"): None,
        ordinal["exampleSql"]: None,
        cheap["exampleSql"].replace("< 4", "< id"): None,
        cheap["exampleSql"].replace("< 4", "< 4 + 1"): None,
        cheap["exampleSql"].replace("< 4", "< NULL"): None,
        cheap["exampleSql"].replace("< 4", "<= 4"): None,
        cheap["exampleSql"] + " DESC": None,
        cheap["exampleSql"] + " LIMIT 1": None,
    }
    vendors.script(Say(calls=[("query_database", {"query": query}) for query in cases]), "Done.")
    results = [step["result"] for step in curator.ask("Go on.").steps]
    assert {one["query"]: one.get("verified", {}).get("question") for one in results} == cases


def test_a_whole_number_does_not_make_its_division_an_integer_one(curator, vendors):
    half = verify(curator, "Half", "SELECT (3 / $1)::real", parameter("by", "numeric", "2"))
    assert run(curator, half, by=2)["data"]["rows"] == curator.rows(half["exampleSql"]) == [["1.5"]]
    written = [half["exampleSql"], "SELECT (3 / 2)::real", "SELECT (3 / 20000000000)::real"]
    vendors.script(Say(calls=[("query_database", {"query": query}) for query in written]), "Done.")
    assert ["verified" in step["result"] for step in curator.ask("Go on.").steps] == [True, False, False]


def test_sql_that_does_not_parse_is_left_for_mending(monkeypatch):
    monkeypatch.setattr(verified, "_of", AsyncMock(return_value=["any"]))
    assert asyncio.run(verified.recognised(None, "SELECT 1 FROM a WHERE x JOIN b USING (id)")) is None


def test_a_value_that_is_not_stored_is_explained_to_those_who_may_query(curator):
    query = verify(curator, "Price", "SELECT price FROM product WHERE label = $1", parameter("label", "text", "p1"))
    assert "product.label = 'p12'" in run(curator, query, label="P12")["data"]["note"]
    curator.user.user_permissions.add(permissions.named("tools.run_verified_query.use").get())
    curator.user.groups.clear()
    eventually(lambda: "note" not in run(curator, query, label="P12")["data"])


def test_a_choice_is_promoted_with_its_question(curator, vendors):
    choose = "ask_user_to_choose", {"search_term": "p", "items": [{"id": "1", "name": "p1"}] * 2}
    vendors.script(Say(calls=[choose]), sql("SELECT price FROM product WHERE id = 1"), "So.")
    curator.ask("What does p cost?", chat := curator.new_chat())
    done = curator.ask("I mean p1.", chat).last("done")
    made = curator.post(f"/api/v1/chats/{chat}/messages/{done['messageId']}/verify").json()
    assert made["question"] == "What does p cost? I mean p1."


def test_an_answer_is_promoted(curator, vendors, root):
    def answer(*script):
        vendors.script(*script, "So.")
        done = curator.ask("How many products?", chat := curator.new_chat()).last("done")
        return f"/api/v1/chats/{chat}/messages/{done['messageId']}/verify"

    assert "ran no query" in curator.post(answer()).json()["error"]
    url = answer(sql("SELECT 1"), sql("SELECT count(*) FROM product"), sql("SELECT nope"))
    assert root.post(url).status_code == 404
    made = curator.post(url).json()
    assert (made["question"], made["sql"]) == ("How many products?", "SELECT count(*) FROM product")
    assert curator.get(curator.queries).json()["queries"] == [made]
    curator.user.user_permissions.remove(curator.user.user_permissions.get(codename__endswith=".curate"))
    eventually(lambda: not curator.get(curator.queries).json()["mayCurate"])
    assert curator.post(url).status_code == 403


def test_a_broken_one_is_withheld_until_it_plans_again(connect, postgres, own_shop, staff):
    def problem():
        return api.get(api.queries).json()["queries"][0]["problem"]

    def admin_page():
        return staff.get("/admin/databases/verifiedquery/", {"database__id__exact": api.database.pk}).text

    with curating(connect(postgres.url(own_shop), allow_writes=True)) as api:
        cheap = verify(api, QUESTION, CHEAP, *PARAMETERS, toolName=unique("cheap"), description="Cheap products.")
        postgres.sql("ALTER TABLE product RENAME price TO cost", own_shop)
        assert eventually(problem) == 'column "price" does not exist'
        assert not {"run_verified_query", cheap["toolName"]} & tools(api).keys()
        assert QUESTION not in api.text("get_schema_info") + api.text("get_schema_info", search=QUESTION)
        assert "withheld" in api.tool(cheap["toolName"], below=1, but="")["error"]
        assert "Withheld: column" in admin_page()

        api.query("ALTER TABLE product RENAME cost TO price")
        with postgres.connect(own_shop) as holder, holder.transaction():
            holder.execute("LOCK product")
            assert not problem()  # the plan gives up waiting, which says nothing of the query
        assert run(api, cheap, below=2, but="")["data"]["rows"] == [["p1"]]

        postgres.sql(f"DROP DATABASE {own_shop} WITH (FORCE)")
        eventually(lambda: "Cannot reach" in run(api, cheap, below=2, but="")["error"])
        assert not problem()
        assert cheap["toolName"] in tools(api)
        assert "the database did not answer" in admin_page()


def test_staff_verify_in_the_admin(curator, staff):
    url = "/admin/databases/verifiedquery/add/"
    draft = {"database": curator.database.pk, "question": QUESTION, "sql": CHEAP, "parameters": json.dumps(PARAMETERS)}
    assert "It uses $1, $2, of 0 declared" in staff.post(url, draft | {"parameters": ""}).text
    assert "parameters are not valid" in staff.post(url, draft | {"parameters": '[{"name": 1}]'}).text
    assert staff.post(url, draft).status_code == 302
    (made,) = curator.get(curator.queries).json()["queries"]
    assert (made["sql"], made["verifiedBy"].startswith("user")) == (CHEAP, True)


def test_the_demo_ships_its_context_once(new_user):
    demo, api = Database.objects.get(name="demo"), new_user()
    registration.save(demo, [api.user])
    eventually(lambda: "search_accounts" in tools(api))
    assert api.tool("search_accounts", search_term="northlight")["data"]["rowCount"] == 3
    assert "Net revenue means gross_usd - royalty_usd" in api.text("get_schema_info")
    queries = api.get("/api/v1/databases/demo/verified-queries").json()["queries"]
    assert [bool(api.rows(query["exampleSql"])) for query in queries] == [True] * 3
    (note := demo.notes.last()).delete()
    context.add(demo, 2025)
    assert not demo.notes.filter(text=note.text).exists()
    note.save()
