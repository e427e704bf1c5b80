"""The library: uploads, listing, downloads, deleting, and who may do which."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from django.conf import settings
from django.contrib.auth.models import Group
from django.db import connection
from hypothesis import given
from hypothesis import strategies as st

from documents import chunks
from documents.content import Content
from documents.models import Collection
from tests.support import files
from tests.support.api import unique
from tests.support.processes import eventually

LEAVE = "Employees have 27 days of paid leave a year."


def stored(document):
    return Path(settings.DATA_DIR, "files/documents", document["id"]).exists()


def rows_of(api):
    """What the index holds of a user's own collection."""
    own = Collection.objects.get(owner=api.user)
    with connection.cursor() as cursor:
        counts = [
            cursor.execute(f"SELECT count(*) FROM documents_{table} WHERE collection_id = %s", [own.pk]).fetchone()[0]
            for table in ("chunk", "term", "posting", "vector")
        ]
    return [*counts, own.chunks, own.words]


@pytest.fixture
def team(new_user):
    """A shared collection, its editor and its reader."""
    collection, editor, reader = Collection.objects.create(name=unique("Handbook")), new_user(), new_user()
    for role, api in ((collection.editors, editor), (collection.readers, reader)):
        role.add(group := Group.objects.create(name=unique("group")))
        group.user_set.add(api.user)
    return collection.name, editor, reader


def test_each_file_has_its_own_result(new_user):
    api, good = new_user(), files.pdf("Nothing here.", LEAVE)
    results = api.upload(
        {
            "scan.pdf": files.pdf(""),
            "l'été 予算.pdf": good,
            "cut.pdf": good[:200],
            "photo.png": files.png(9, 9),
            "empty.txt": b"",
            "marks.txt": "... !!! ---",
            "huge.txt": b"a " * 2**24,
        }
    )
    reasons = ["probably a scan", None, "damaged or truncated", "no text to search", "empty", "no text", "25 MiB"]
    for result, reason in zip(results, reasons, strict=True):
        assert reason in result["error"] and result["status"] == "failed" if reason else result["error"] is None
        assert stored(result) == (not reason)
    (passage,) = api.search("paid leave", top_n=1)
    assert passage | {"score": 0} == {
        **{"text": LEAVE, "document": "l'été 予算.pdf", "documentId": results[1]["id"], "page": 2},
        **{"score": 0, "collection": "personal"},
    }
    listed = {one["filename"]: (one["status"], one["pages"], one["progress"]) for one in api.indexed().documents()}
    assert len(listed) == 7
    assert (listed["l'été 予算.pdf"], listed["scan.pdf"]) == (("ready", 2, 1), ("failed", 0, 0))
    assert api.get(f"/api/v1/documents/{results[0]['id']}/download").status_code == 404


def test_public_samples(new_user, shared):
    api, samples = new_user(), sorted((shared / "data/pdf-samples").glob("*.pdf"))
    results = {one["filename"]: one for one in api.upload({path.name: path.read_bytes() for path in samples})}
    assert "password" in results.pop("libreoffice-writer-password.pdf")["error"]
    assert "scan" in results.pop("imagemagick-images.pdf")["error"]
    assert (results["GeoTopo-komprimiert.pdf"]["pages"], results["GeoTopo-komprimiert.pdf"]["language"]) == (
        117,
        "german",
    )
    phrases = {
        "002-trivial-libre-office-writer.pdf": "consetetur sadipscing elitr",
        "GeoTopo-komprimiert.pdf": "Hausdorff-Räumen",
        "crazyones-pdfa.pdf": "The round pegs in the square holes",
        "google-doc-document.pdf": "Beautiful is better than ugly",
        "libreoffice-form.pdf": "Alice",
        "multicolumn.pdf": "Two-Column Document",
        "pdflatex-4-pages.pdf": "Huardest gefburn",
        "pdflatex-outline.pdf": "Contents",
    }
    assert phrases.keys() == results.keys()
    for name, phrase in phrases.items():
        texts = [" ".join(one["text"].split()) for one in api.search(phrase, top_n=20) if one["document"] == name]
        assert any(phrase in text for text in texts), name
    api.delete("/docs")  # which spares the other tests the wait for its vectors


def test_every_type_that_attachments_take(new_user):
    api = new_user()
    rows = [["Prices"], [], ["ville", "prix"], *([f"lieu{number}", number] for number in range(200)), ["Genève", 12]]
    api.upload(
        {
            "a.docx": files.docx("The walrus keeps the keys."),
            "b.xlsx": files.xlsx({"Empty": [], "Tarifs": rows}),
            "c.csv": "ort;preis\nZürich;14 €".encode("cp1252"),
            "d.html": "<html><script>walrus()</script><p>An otter waters the plants.</p>",
            "e.md": "# Badgers\n\nThey dig.".encode("utf-16"),
            "f.pdf": files.pdf("of\0ce hours of the heron"),
        }
    )
    api.indexed()
    for word, name in {
        "walrus": "a.docx",
        "zurich": "c.csv",
        "otter": "d.html",
        "badger": "e.md",
        "heron": "f.pdf",
    }.items():
        assert api.found(word)[0] == name
    row = api.search("geneve")[0]
    assert row["page"] == 2
    assert row["text"].startswith("Sheet: Tarifs\nPrices\nville,prix\n") and row["text"].endswith("\nGenève,12")
    assert "lieu0," not in row["text"]


def test_the_same_file_is_stored_once(new_user):
    api, text = new_user(), "A text that no other test sends."
    with ThreadPoolExecutor(4) as pool:
        results = [one for (one,) in pool.map(lambda number: api.upload({f"{number}.txt": text}), range(4))]
    assert len({one["id"] for one in results}) == 1
    assert sorted(one["duplicate"] for one in results) == [False, True, True, True]
    copies = [
        path for path in Path(settings.DATA_DIR, "files/documents").iterdir() if path.read_bytes() == text.encode()
    ]
    assert len(api.documents()) == len(api.search("sends")) == len(copies) == 1
    (other,) = new_user().upload({"0.txt": text})
    assert not other["duplicate"]  # or one user could learn what another has
    api.upload({results[0]["filename"]: "Another text under the same name."})
    assert len({one["id"] for one in api.upload({"bad.pdf": b"%PDF-1.4", "again.pdf": b"%PDF-1.4"})}) == 1
    assert len(api.documents()) == 3


def test_deleting_leaves_nothing(new_user):
    api = new_user()
    api.upload({"kept.txt": "Employees park behind the office."})
    before, score = rows_of(api.indexed()), api.search("employees")[0]["score"]
    (document,) = api.upload({"leave.txt": LEAVE})
    assert rows_of(api.indexed())[3] == 2
    assert api.delete(f"/api/v1/documents/{document['id']}").status_code == 200
    assert (rows_of(api), stored(document)) == (before, False)
    assert [(one["document"], one["score"]) for one in api.search("employees")] == [("kept.txt", score)]
    assert api.delete(f"/api/v1/documents/{document['id']}").status_code == 404

    other = new_user()
    (theirs,) = other.upload({"leave.txt": LEAVE})
    assert api.delete("/docs").json()["deleted"] == 1
    assert (rows_of(api), api.documents(), api.search("employees")) == ([0] * 6, [], [])
    assert other.found("leave") == ["leave.txt"]
    other.user.delete()
    assert not stored(theirs)


def test_download(new_user, either_server):
    api, pdf = new_user().at(either_server), files.pdf(LEAVE)
    first, second = api.upload({"été.pdf": pdf, "page.html": "<html><script>alert(1)</script>Hello"})
    shown, saved = (api.get(f"/api/v1/documents/{one['id']}/download") for one in (first, second))
    assert (shown.content, shown.headers["content-type"]) == (pdf, "application/pdf")
    assert shown.headers["content-disposition"] == "inline; filename=\"_t_.pdf\"; filename*=UTF-8''%C3%A9t%C3%A9.pdf"
    assert saved.headers["content-type"] == "application/octet-stream"
    assert saved.headers["content-disposition"].startswith("attachment")


def test_paging(new_user):
    api = new_user()
    for number in range(5):
        api.upload({f"{number}.txt": f"Text {number}"})

    def page(**query):
        reply = api.get("/api/v1/documents", params={"limit": 2, **query}).json()
        return "".join(one["filename"][0] for one in reply["data"]), reply["pageInfo"]

    names, info = page()
    api.upload({"5.txt": "A late one"})
    assert (names, info["hasPreviousPage"], info["hasNextPage"]) == ("43", False, True)
    names, info = page(after=info["endCursor"])
    assert (names, page(before=info["startCursor"])[0]) == ("21", "43")
    names, info = page(after=info["endCursor"])
    assert (names, info["hasNextPage"]) == ("0", False)
    assert api.get("/api/v1/documents?after=nonsense").status_code == 400


def test_a_private_document_is_nobody_elses(new_user, staff):
    (document,) = (owner := new_user()).upload({"secret-plan.txt": "The zeppelin leaves at dawn."})
    for other in (new_user(), new_user(admin=True)):
        assert "secret-plan.txt" not in [*other.found("zeppelin"), *(one["filename"] for one in other.documents())]
        path = f"/api/v1/documents/{document['id']}"
        assert {
            other.get(path).status_code,
            other.get(f"{path}/download").status_code,
            other.delete(path).status_code,
        } == {404}
    for page in ("documents/document/", f"accounts/user/{owner.user.pk}/delete/"):
        assert "secret-plan" not in (shown := staff.get(f"/admin/{page}")).text and shown.status_code == 200


def test_a_shared_collection(team, new_user):
    name, editor, reader = team
    stranger, form = new_user(), {"files": ("x.txt", b"More")}
    (document,) = editor.upload({"leave.txt": LEAVE}, collection=name.lower())
    editor.upload({"own.txt": "My leave starts in June."})
    assert reader.found("leave") == editor.found("leave", project_names=[name]) == ["leave.txt"]
    assert editor.found("leave", project_names=["personal"]) == ["own.txt"]
    assert reader.get("/api/v1/collections").json()[1] == {
        "name": name,
        "shared": True,
        "canEdit": False,
        "documents": 1,
    }
    assert f"Product: {name}\n  - Version latest (1 chunks)" in reader.text("search_knowledgebase", list_products=True)
    assert reader.get(f"/api/v1/documents/{document['id']}/download").text == LEAVE

    for api, status in ((reader, 403), (stranger, 404)):
        assert api.post("/upload", files=form, data={"collection": name}).status_code == status
        assert api.delete("/docs", params={"collection": name}).status_code == status
        assert api.delete(f"/api/v1/documents/{document['id']}").status_code == status
    assert "no collection" in stranger.tool("search_knowledgebase", query="leave", project_names=[name])["error"]
    assert editor.delete("/docs", params={"colection": name}).status_code == 400  # and not the wrong one emptied
    assert editor.delete("/docs").json()["deleted"] == 1
    assert reader.found("leave") == ["leave.txt"]

    reader.user.groups.remove(*reader.user.groups.exclude(name="Members"))
    assert reader.found("leave") == []
    assert editor.request("DELETE", "/docs", json={"collection": name}).json()["deleted"] == 1


def test_others_documents_change_no_score(new_user):
    api = new_user()
    api.upload({"a.txt": "The merger with Quillfeather is off.", "b.txt": "The canteen is closed."})
    before = api.indexed().search("Quillfeather merger")
    new_user().upload({f"{number}.txt": f"Quillfeather, note {number}." for number in range(3)})
    assert api.search("Quillfeather merger") == before


def test_staff_manage_shared_collections(team, staff):
    name, editor, _ = team
    (document,) = editor.upload({"leave.txt": LEAVE}, collection=name)
    for taken in (name.upper(), "Personal"):
        assert staff.post("/admin/documents/collection/add/", {"name": taken}).context["errors"]
    assert "leave.txt" in staff.get(f"/admin/documents/document/{document['id']}/change/").text
    assert staff.post(f"/admin/documents/document/{document['id']}/delete/", {"post": "yes"}).status_code == 302
    assert (Collection.objects.get(name=name).chunks, stored(document)) == (0, False)
    (document,) = editor.upload({"leave.txt": LEAVE}, collection=name)
    staff.post(f"/admin/documents/collection/{Collection.objects.get(name=name).pk}/delete/", {"post": "yes"})
    assert (editor.found("leave"), stored(document)) == ([], False)


def test_bad_uploads(new_user, server):
    api, kind = new_user(), {"Content-Type": "multipart/form-data; boundary=x"}
    part = b'--x\r\nContent-Disposition: form-data; name="files"; filename="../../a.txt"\r\n\r\nSome words\r\n'
    assert httpx.post(f"{server.url}/upload", files={"files": ("a.txt", b"a")}).status_code == 401
    for request, cause in [
        ({"json": {"files": []}}, "There is no file"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, "cannot be read"),
        ({"content": part * 2, "headers": kind}, "cut short"),
        ({"content": part * 501 + b"--x--\r\n", "headers": kind}, "at most 500 files"),
    ]:
        reply = api.post("/upload", **request)
        assert (reply.status_code, cause in reply.json()["error"]) == (400, True), reply.text
    assert api.documents() == []
    chunked = api.post("/upload", content=iter([part, b"--x--\r\n"]), headers=kind)
    assert chunked.json()["files"][0]["filename"] == "a.txt"
    api.user.groups.clear()
    eventually(lambda: api.post("/upload", files={"files": ("a.txt", b"a")}).status_code == 403)


def test_cleanup_removes_only_orphans(new_user, deployment):
    (document,) = new_user().upload({"leave.txt": LEAVE})
    folder = Path(settings.DATA_DIR, "files/documents")
    orphan = folder / "00000000-0000-4000-8000-000000000000"
    orphan.write_text("x")
    for path in (orphan, folder / document["id"]):
        os.utime(path, (time.time() - 7200,) * 2)
    deployment.output("cleanup")
    assert (orphan.exists(), stored(document)) == (False, True)


_PIECES = st.sampled_from(
    ["word ", "Long sentence of words. " * 9, ".", "\n", "\n\n", "| a | b |\n", "x" * 900, ",", " "]
)


@given(st.lists(st.lists(_PIECES, max_size=40).map("".join), max_size=3), st.sampled_from(["text/plain", "text/csv"]))
def test_passages_are_bounded_and_lose_no_letter(pages, media_type):
    passages = chunks.of(Content(media_type, "document", pages))
    assert all(0 < len(one.text) <= chunks.LONGEST for one in passages)
    for number, page in enumerate(pages, 1):
        letters = iter("".join(one.text for one in passages if one.page == number))
        assert all(letter in letters for letter in page if letter.isalpha())  # in order, though a header may repeat


def test_tables_and_headings_are_cut_where_a_reader_would(new_user):
    api, header = new_user(), ",".join(f"a_long_column_{number}" for number in range(30))
    wide = "\n".join([header, *(",".join([f"row{number}"] * 30) for number in range(12))])
    quoted = 'name,role\nAda,"runs ops, sales, legal, hr"\n' + "".join(f"n{at},batteries S M L\n" for at in range(99))
    (*_, table, _) = api.upload({"wide.csv": wide, "quoted.csv": quoted, "tea.md": "Drink tea.\n\n# Coffee\n\nGrind."})
    assert api.indexed().search("row11")[0]["text"].startswith(header)
    assert "Ada" not in api.search("n98")[0]["text"]
    assert (table["language"], api.search("grind")[0]["text"]) == ("english", "# Coffee\n\nGrind.")


def test_passages_follow_paragraphs(new_user):
    line = "The committee met again and talked for a long while about the matter of the"
    first, second = (f"{line}\n{line}\n{line}\n{topic}." for topic in ("harbour", "orchard"))
    api = new_user()
    api.upload({"minutes.pdf": files.pdf(f"Minutes\n{first}\n{second}")})
    api.indexed()
    assert [api.search(topic)[0]["text"] for topic in ("harbour", "orchard")] == [f"Minutes\n{first}", second]
