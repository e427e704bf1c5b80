"""`trunkline evaluate`, with a scripted model on real PostgreSQL."""

import asyncio
import json
import subprocess
import threading

import pytest
from django.core.management import call_command
from markdown_it import MarkdownIt

from chats.evaluation import cases, files
from chats.models import Conversation, Message
from core.errors import Invalid
from tests.support.processes import eventually
from tests.support.vendors import Say, sql

ALL_IDS = "SELECT id FROM product"
# Each: the entry's other fields, the model's replies, the verdict.
GRADED = [
    ("sql: SELECT label, price / 7 FROM product WHERE id < 4",
     [sql("SELECT nope"), sql("SELECT round(price / 7, 2), id, label FROM product WHERE id < 4 ORDER BY 2 DESC"), "."],
     "right"),
    ("sql: [SELECT 1, SELECT count(*) FROM product]",
     [Say(calls=[("count_rows", {"table": "product"})]), "."],
     "right"),
    (f"sql: {ALL_IDS}", [sql(ALL_IDS), "More than a page."], "right"),
    (f"sql: {ALL_IDS} ORDER BY id LIMIT 100", [sql(f"{ALL_IDS} ORDER BY id"), "Only the page is alike."], "wrong"),
    (f"sql: {ALL_IDS} ORDER BY id LIMIT 5", [sql(f"{ALL_IDS} ORDER BY id", limit=5), "The first five."], "right"),
    (f"sql: {ALL_IDS}", [Say(calls=[("export_query", {"query": ALL_IDS})]), "Attached."], "right"),
    ("sql: SELECT round(3.4)",
     [Say(calls=[("decline", {}), ("count_rows", {"table": "product"})]), sql("SELECT 3.4"), "."],
     "right"),
    ("sql: VALUES (1), (2)\n  ordered: yes", [sql("VALUES (2), (1)"), "."], "wrong"),
    ("sql: SELECT 41", [sql("SELECT 41"), sql("SELECT 42"), sql("SELECT oops"), "```\n# <b>Big\x1b[2J"], "wrong"),
    ("sql: SELECT 1", [sql("SELECT generate_series(1, 50001)"), "."], "wrong"),
    ("sql: SELECT 1", ["I cannot tell."], "declined"),
    ("sql: SELECT 1", [Say("No", stop="filter")], "unfinished"),
    ("sql: SELECT 1",
     [Say(calls=[("ask_user_to_choose", {"search_term": "p", "items": [{"id": "1", "name": "p1"}] * 2})])],
     "selection_required"),
    ("unanswerable: true\n  category: absent", ["This database doesn't hold that."], "right"),
    ("unanswerable: true\n  category: absent", [sql("SELECT 7"), "Seven."], "not_declined"),
]  # fmt: skip


@pytest.fixture
def arguments(clerk, tmp_path):
    def arguments(text, name="questions.csv"):
        (tmp_path / name).write_text(text)
        return "evaluate", str(tmp_path / name), "--user", clerk.user.username, "--results", str(tmp_path / "r.jsonl")

    return arguments


def results(folder):
    return [json.loads(line) for line in (folder / "r.jsonl").read_text().splitlines()]


def test_grades_and_reports(deployment, vendors, arguments, tmp_path):
    text = "".join(
        f'- question: "Q{number}\\e[2J"\n  instructions: Be exact.\n  {fields}\n'
        for number, (fields, _, _) in enumerate(GRADED)
    )
    vendors.script(*[reply for _, replies, _ in GRADED for reply in replies])
    done = deployment.run(*arguments(text, "questions.yaml"), "--threshold", "47")
    assert (done.returncode, done.stderr) == (3, "46.6667% is under the threshold of 47%.\n")
    records = results(tmp_path)
    assert [record["verdict"] for record in records] == [verdict for _, _, verdict in GRADED]
    assert 'column "nope" does not exist' in records[0]["steps"][0]["error"]
    assert "50,000 rows" in records[9]["error"]
    shown = " ".join(done.stdout.split())
    for figure in (
        "15/15 not_declined",
        "Right 7 of 15 (46.7%)",
        "Answerable, right 6 of 13",
        "Answerable, declined 1 of 13",
        "Unanswerable, declined 1 of 2",
        "Category absent 1 of 2",
        f"Tokens {110 * len(vendors.requests):,} in, {7 * len(vendors.requests)} out",
    ):
        assert figure in shown
    report = (tmp_path / "r.report.md").read_text()
    page = MarkdownIt().render(report)
    assert (page.count("<h1>"), page.count("<h2>"), "<b>" in page, "\x1b" in report + shown) == (1, 8, False, False)
    for part in ("SELECT 41", "SELECT oops", 'column "oops" does not exist', "\n42\n", "Big"):
        assert part in report
    assert "Be exact." in str(vendors.requests[-1])
    assert "Q0" not in str(vendors.requests[-1])
    assert not vendors.aside_requests


def test_resumes_after_a_kill_and_an_outage(deployment, vendors, connect, postgres, tmp_path):
    user = connect(postgres.url("shop", "clerk")).user
    questions, log = tmp_path / "questions.csv", tmp_path / "r.jsonl"
    questions.write_text("question,sql\nOne,SELECT 1\nTwo,SELECT 2\nThree,SELECT 3\n")
    command = "evaluate", str(questions), "--user", user.username, "--results", str(log)
    hold = threading.Event()
    vendors.script(sql("SELECT 1"), ".", sql("SELECT 22"), ".", Say("Never read", hold=hold))
    process = deployment.start(*command, stdout=subprocess.DEVNULL)
    try:
        eventually(lambda: len(vendors.requests) == 5, 60)
    finally:
        process.kill()
        process.wait()
        hold.set()
    assert not Conversation.objects.filter(user=user, deleted_at=None).exists()
    with pytest.raises(Invalid, match="holds earlier results"):
        call_command(*command, "--model", "scripted-gpt")

    log.write_text(log.read_text() + '{"key":"half a li')
    questions.write_text("question,sql\nTwo,SELECT 22\nOne,SELECT 1\nThree,SELECT 3\n")
    vendors.script(sql("SELECT 22"), ".", *[Say("Down", status=503, headers={"Retry-After": "0"})] * 9)
    done = deployment.run(*command, "--resume", TRUNKLINE_FALLBACK_MODEL="openai/scripted-gpt")
    assert done.returncode == 4, done.stderr
    assert "Stopped at question 3 of 3" in done.stderr
    assert "scripted-gpt" not in {request["model"] for request in vendors.requests}

    vendors.script(sql("SELECT 3"), ".")
    assert "3 of 3 (100.0%)" in deployment.output(*command, "--resume", "--threshold", "100")
    assert [record["verdict"] for record in results(tmp_path)] == ["right", "wrong", "right", "right"]
    assert Message.objects.filter(conversation__user=user).count() == 2  # the killed turn's, which `cleanup` purges


def test_the_demos_references_all_have_rows(deployment, server, vendors, tmp_path):
    vendors.script(*["I cannot tell."] * 15)
    done = deployment.run("evaluate", "--demo", "--model", "scripted-gpt", "--results", str(tmp_path / "r.jsonl"))
    assert (done.returncode, done.stderr) == (0, "")
    records = results(tmp_path)
    assert [record["verdict"] for record in records] == ["declined"] * 12 + ["right"] * 3
    assert {request["model"] for request in vendors.requests} == {"scripted-gpt"}
    for table in (table for record in records for table in record["expected"]):
        assert table["rows"][0][-1] not in (None, "0"), table["sql"]


def test_bad_input_is_refused_before_any_question(deployment, vendors, arguments, tmp_path):
    faults = {
        "Q,SELECT nope": '"nope" does not exist',
        "Q,SELECT 1; DELETE FROM product": "DELETE is not a read",
        "Q,SELECT salary FROM hr.employee": "permission denied",
        "Q,SELECT 1,demo": "Access denied to database 'demo'",
        f"{'Q' * 2001},SELECT 1": "longer than 2,000",
    }
    (tmp_path / "r.jsonl").write_text("earlier")
    vendors.script()
    text = "\n".join(["question,sql,database,orderd", "Fine,SELECT 1,,yes", *faults])
    done = deployment.run(*arguments(text), "--overwrite")
    warning, *lines = done.stderr.splitlines()
    assert "not used: orderd" in warning
    for number, (line, cause) in enumerate(zip(lines, faults.values(), strict=True), 3):
        assert f"Row {number}: " in line
        assert cause in line
    assert (done.returncode, vendors.requests, (tmp_path / "r.jsonl").read_text()) == (1, [], "earlier")


def test_an_unknown_model_is_an_error(arguments):
    with pytest.raises(Invalid, match="There is no model 'absent'"):
        call_command(*arguments(""), "--model", "absent")


def read(path, data):
    path.write_bytes(data)
    return [cases.parse(entry, "default") for entry in asyncio.run(files.read(path))[0]]


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")])
def test_a_table_as_spreadsheets_save_it(tmp_path, delimiter, encoding):
    text = """Title\r\n||\r\nQuestion |Query|DB Name\r\n\r\nCafés?|"SELECT 'é;', 1; -- or;\r\nSELECT 2;"|shop\r\n"""
    (case,) = read(tmp_path / "q.csv", text.replace("|", delimiter).encode(encoding))
    assert case == cases.Case("Row 5", "Cafés?", ("SELECT 'é;', 1", "SELECT 2"), "shop", False, "")


def test_json_with_an_emoji_is_yaml(tmp_path):
    (case,) = read(tmp_path / "q.yaml", json.dumps([{"question": "Who sent 🎵?", "sql": "SELECT '🎵'"}]).encode())
    assert (case.question, case.references) == ("Who sent 🎵?", ("SELECT '🎵'",))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("q.csv", "ask,answer\nQ,SELECT 1", "No row is a header"),
        ("q.csv", "question,sql\nQ,SELECT 1, 2", "Row 2 has more cells"),
        ("q.csv", 'question,sql\nQ,"SELECT 1\nR,SELECT 2', "Row 2 is not valid CSV"),
        ("q.csv", "question,sql\nQ,SELECT 'a", "unterminated quoted string"),
        ("q.yaml", "- question: Q\n  sql: SELECT 1\n  question: R", "`question` is given more than once"),
        ("q.yaml", "- question: Q\n  sql:", "Give the reference `sql`"),
        ("q.yaml", "- question: Q\n  unanswerable: maybe", "must be true or false"),
        ("q.yaml", '- question: Q\n  sql: "SELECT 1\\0, 2"', "NUL character"),
        ("q.yaml", "- question: Q: R", "not valid YAML.*line 1"),
    ],
)
def test_a_malformed_file(tmp_path, name, text, cause):
    with pytest.raises(Invalid, match=cause):
        read(tmp_path / name, text.encode())
