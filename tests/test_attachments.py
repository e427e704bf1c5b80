"""Files that come with a question, and files that an answer makes."""

import base64
import csv
import io
import json

import httpx
import openpyxl
import pytest
from PIL import Image

from tests.support import files
from tests.support.vendors import Say

BEDROCK = "bedrock/claude-sonnet-4-6"


def upload(data, filename="file", media_type="application/octet-stream"):
    return {
        "url": f"data:{media_type};base64,{base64.b64encode(data).decode()}",
        "mediaType": media_type,
        "filename": filename,
    }


def download(api, chat, file):
    return httpx.get(api.get(f"/api/v1/chats/{chat}/attachments/{file['id']}/url").raise_for_status().json()["url"])


def sent(vendors):
    return json.dumps(vendors.requests[-1], ensure_ascii=False)


def images(vendors):
    blocks = [
        block["image"]
        for message in vendors.requests[-1]["messages"]
        for block in message["content"]
        if "image" in block
    ]
    return [Image.open(io.BytesIO(base64.b64decode(block["source"]["bytes"]))) for block in blocks]


@pytest.fixture(params=["the data folder", "daphne", "S3"], scope="module")
def api(request, root, deployment):
    if request.param != "S3":
        yield root.at(request.getfixturevalue("daphne")) if request.param == "daphne" else root
        return
    with deployment.serve(**request.getfixturevalue("s3").settings) as server:
        yield root.at(server)
    assert "Traceback" not in server.log


def test_originals_are_kept_and_never_render_as_a_page(api, vendors):
    page, picture = b"<html><script>alert(1)</script><p>Total: 42</p></html>", files.jpeg()
    vendors.script("Seen.", "Still.")
    sent_files = [upload(page, '../a"\r\nb.html', "text/html"), upload(picture, "photo.png", "image/png")]
    answer = api.ask("What is this?", chat := api.new_chat(), attachments=sent_files, model=BEDROCK)
    assert "warnings" not in answer.names
    shown = api.messages(chat)["data"][0]["attachments"]
    assert [(one["type"], one["mediaType"], one["filename"], one["sizeBytes"]) for one in shown] == [
        ("document", "text/html", 'a"b.html', len(page)),
        ("image", "image/jpeg", "photo.png", len(picture)),
    ]
    for file, data in zip(shown, [page, picture], strict=True):
        response = download(api, chat, file)
        assert (response.content, response.headers["Content-Disposition"][:10]) == (data, "attachment")
        assert "html" not in response.headers["Content-Type"]
    api.ask("And now?", chat, model=BEDROCK)
    assert ("Total: 42" in sent(vendors), "alert" in sent(vendors), len(images(vendors))) == (True, False, 1)


def test_any_file_name_and_any_number_of_documents(root, vendors):
    chat = root.new_chat()
    turns = [
        [("l'été  v1.2.pdf", files.pdf("said-1")), ("予算.csv", b"a,b\nsaid-2,1\n")],
        [("plan.pdf", files.pdf("said-3")), ("plan.docx", files.docx("said-4"))],
        [("plan.pdf", files.pdf("said-5")), (".txt", b"said-6 \0")],
    ]
    for turn in turns:
        vendors.script("Read.")
        assert (
            root.ask("Read.", chat, model=BEDROCK, attachments=[upload(data, name) for name, data in turn]).text
            == "Read."
        )
    assert all(f"said-{number}" in sent(vendors) for number in range(1, 7))
    assert sent(vendors).count("</untrusted_data>") == 6
    shown = [file["filename"] for message in root.messages(chat)["data"] for file in message["attachments"]]
    assert shown == [name for turn in turns for name, _ in turn]


@pytest.mark.parametrize("size", [(1200, 1200, True), (9000, 10, False)], ids=["4 MB", "9000 px"])
def test_a_large_image_is_shrunk_and_the_next_turn_works(root, vendors, size):
    vendors.script("Seen.", "Fine.")
    answer = root.ask("See?", chat := root.new_chat(), model=BEDROCK, attachments=[upload(files.png(*size), "big.png")])
    assert "big.png" in answer.last("warnings")[0]
    follow_up = root.ask("And?", chat, model=BEDROCK)
    assert (follow_up.text, "warnings" in follow_up.names, max(images(vendors)[0].size) <= 1568) == (
        "Fine.",
        False,
        True,
    )


def test_a_model_that_refuses_images_still_answers(root, vendors):
    vendors.script(Say("This model takes no images", status=400), "Blind.", Say("No images", status=400), "Still.")
    answer = root.ask("See?", chat := root.new_chat(), model="scripted-gpt", attachments=[upload(files.jpeg())])
    assert (answer.text, "takes no images" in answer.last("warnings")[0]) == ("Blind.", True)
    assert root.ask("And?", chat, model="scripted-gpt").text == "Still."
    assert "cannot see" in sent(vendors)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (files.pdf("text")[:200], "damaged"),
        (files.pdf(""), "text"),
        (files.png(50, 50, True)[:99], "damaged"),
    ],
    ids=["empty", "truncated", "a scan", "half an image"],
)
def test_an_unreadable_file_is_a_warning_and_spoils_nothing(root, vendors, data, cause):
    vendors.script("One.", "Two.")
    attached = [upload(data, "bad"), upload(b"the good one", "good.txt")]
    answer = root.ask("Read.", chat := root.new_chat(), attachments=attached)
    (warning,) = answer.last("warnings")
    assert (warning.startswith("bad could not be read."), cause in warning, answer.text) == (True, True, "One.")
    assert root.ask("And?", chat).text == "Two."
    assert ("the good one" in sent(vendors), "could not be read" in sent(vendors)) == (True, True)
    question, saved = root.messages(chat)["data"][:2]
    assert (download(root, chat, question["attachments"][0]).content, saved["warnings"]) == (data, [warning])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_excels_encodings(root, vendors, encoding):
    vendors.script("Read.")
    root.ask("Read.", attachments=[upload("ville;prix\r\nGenève;12 €".encode(encoding), "prix.csv", "text/csv")])
    assert "prix.csv\\n\\nville;prix\\nGenève;12 €\\n</untrusted_data>" in sent(vendors)


def test_two_files_of_25_mb_are_taken_and_more_is_refused(root, vendors):
    largest, chat = upload(b"a line of text.\n" * (25 * 2**16), "big.txt"), root.new_chat()
    for attachments, status, cause in [
        ([upload(b"a")] * 3, 400, "at most 2"),
        ([upload(b"a" * (25 * 2**20 + 1), "huge.txt")], 413, "huge.txt"),
        ([{"url": "data:text/plain;base64,@@@"}], 400, "base64"),
        ([{"url": f"{vendors.url}/a.png"}], 400, "data: URL"),
    ]:
        response = root.post(f"/api/v1/chats/{chat}/stream", json={"query": "Read.", "attachments": attachments})
        assert (response.status_code, cause in response.json()["error"]) == (status, True)
    assert root.messages(chat)["data"] == []
    vendors.script("Read.")
    answer = root.ask("Read.", chat, attachments=[largest] * 2)
    assert (answer.text, "was given its first" in str(answer)) == ("Read.", True)
    assert 250_000 < len(sent(vendors)) < 400_000


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_whole_result_is_exported_past_the_model(api, vendors, kind):
    query = "SELECT n, '=1+' || n AS text, 9007199254740993 AS big FROM generate_series(1, 5000) n"
    vendors.script(
        Say(calls=[("export_query", {"query": query, "format": kind, "filename": "../all rows.csv"})]), "Here."
    )
    answer = api.ask("Export it.", chat := api.new_chat())
    (file,) = answer.last("attachments")
    assert (api.messages(chat)["data"][1]["attachments"], file["filename"], file["type"]) == (
        [file],
        f"all rows.{kind}",
        "file",
    )
    data = download(api, chat, file).content
    if kind == "csv":
        rows, last = list(csv.reader(io.StringIO(data.decode("utf-8-sig")))), ["5000", "'=1+5000", "9007199254740993"]
    else:
        rows, last = (
            list(openpyxl.load_workbook(io.BytesIO(data)).worksheets[0].values),
            (5000, "=1+5000", "9007199254740993"),
        )
    assert (len(rows), rows[-1], len(data)) == (5001, last, file["sizeBytes"])
    assert ("5000 rows" in sent(vendors), "4999" in sent(vendors)) == (True, False)


def test_an_export_only_reads(connect, postgres, own_shop, vendors):
    vendors.script(
        Say(calls=[("export_query", {"query": "WITH gone AS (DELETE FROM retired RETURNING *) TABLE gone"})]), "No."
    )
    answer = connect(postgres.url(own_shop), allow_writes=True).ask("Export it.")
    assert ("read-only" in answer.steps[0]["result"]["error"], "attachments" in answer.names) == (True, False)
