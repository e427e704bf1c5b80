"""Stored files and their links, in the data folder and on a real S3 server."""

import errno
import hashlib
import io
import os
import stat
import time
import tracemalloc
from datetime import UTC, datetime, timedelta
from email.message import Message
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

import httpx
import psutil
import pytest
from django.test import RequestFactory

from core import files
from core.errors import NotFound, Unavailable
from tests.support.api import unique
from tests.support.processes import eventually, free_port
from tests.support.services import SECRET

MIB = 2**20


@pytest.fixture
def use_bucket(settings, s3):
    def use_bucket(**changes):
        options = {"bucket_name": s3.bucket, "endpoint_url": s3.url, "region_name": "us-east-1"}
        options |= {"access_key": s3.settings["AWS_ACCESS_KEY_ID"], "secret_key": SECRET, **changes}
        settings.STORAGES = settings.STORAGES | {
            "default": {"BACKEND": "core.storage.bucket.Bucket", "OPTIONS": options}
        }

    return use_bucket


@pytest.fixture(params=["disk", "s3"])
def either_storage(request):
    if request.param == "s3":
        request.getfixturevalue("use_bucket")()


def stored(content=b"content", folder="tested"):
    files.save(key := f"{folder}/{uuid4()}", io.BytesIO(content))
    return key


def link(server, key, filename="a.txt", media_type="text/plain"):
    return files.url(key, filename, media_type, RequestFactory().get("/", HTTP_HOST=f"127.0.0.1:{server.port}"))


def test_a_file_is_saved_replaced_listed_and_deleted(either_storage):
    folder = unique("folder")
    assert list(files.listing(folder)) == []
    key, _ = stored(b"first", folder), stored(b"elsewhere", f"{folder}-other")
    files.save(f"{key}.image", io.BytesIO())
    source = io.BytesIO()
    source.write(b"second")
    files.save(key, source)
    assert (files.read(key), files.read(f"{key}.image"), source.closed) == (b"second", b"", False)
    found = sorted(files.listing(folder))
    assert [(file.key, file.size) for file in found] == [(key, 6), (f"{key}.image", 0)]
    assert abs(datetime.now(UTC) - found[0].modified) < timedelta(minutes=1)
    files.delete(key)
    files.delete(key)
    with pytest.raises(NotFound):
        files.read(key)


def test_a_large_file_is_saved_in_constant_memory(either_storage, tmp_path):
    stored()
    with (tmp_path / "large").open("w+b") as source:
        source.truncate(96 * MIB)
        tracemalloc.start()
        try:
            files.save(key := f"tested/{uuid4()}", source)
            assert tracemalloc.get_traced_memory()[1] < 32 * MIB
        finally:
            tracemalloc.stop()
    assert (key, 96 * MIB) in [file[:2] for file in files.listing("tested")]
    files.delete(key)


def test_a_save_that_fails_midway_leaves_the_earlier_file(either_storage, settings):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() >= 9 * MIB:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().read(size)

    key = stored(b"earlier", folder := unique("folder"))
    with pytest.raises(Unavailable, match="Cannot store the file"):
        files.save(key, Failing(bytes(24 * MIB)))
    assert (files.read(key), len(list(files.listing(folder)))) == (b"earlier", 1)
    assert not list(settings.DATA_DIR.glob("files/.drafts/*"))


def test_the_data_folder_is_private_and_loses_abandoned_drafts(settings):
    root = settings.DATA_DIR / "files"
    path = root / stored()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (root, path.parent, path)] == [0o700, 0o700, 0o600]
    (draft := root / ".drafts/abandoned").touch()
    os.utime(draft, (0, 0))
    stored()
    assert not draft.exists()


@pytest.mark.parametrize(
    ("filename", "media_type", "shown", "sent_as"),
    [
        ("photo.png", "image/png", "photo.png", "image/png"),
        ('say "hi"; 100%.html', "text/html; charset=utf-8", 'say "hi"; 100%.html', "application/octet-stream"),
        ("a\r\nX-Extra: 1\0.svg", "image/svg+xml", "a__X-Extra: 1_.svg", "application/octet-stream"),
        ("../..\\Übersicht 売上.csv", "TEXT/CSV", "Übersicht 売上.csv", "text/csv"),
        ("..", "application/xml", "download", "application/octet-stream"),
        ("é" * 5000 + ".pdf", "image/png\r\nX-Extra: 1", "é" * 146 + ".pdf", "application/octet-stream"),
    ],
    ids=range(6),
)
def test_a_link_needs_no_token_and_never_renders(either_storage, server, filename, media_type, shown, sent_as):
    response = httpx.get(link(server, stored(b"<script></script>"), filename, media_type)).raise_for_status()
    assert (response.content, response.headers["Content-Type"]) == (b"<script></script>", sent_as)
    header = Message()
    header["Content-Disposition"] = response.headers["Content-Disposition"]
    *_, (_, name) = header.get_params(header="Content-Disposition")
    name = name[2].encode("latin-1").decode() if isinstance(name, tuple) else name
    assert (header.get_content_disposition(), name, "X-Extra" in response.headers) == ("attachment", shown, False)


def test_our_links_are_sandboxed_and_expire(either_server, monkeypatch):
    url = link(either_server, key := stored())
    headers = httpx.get(url).headers
    assert (headers["X-Content-Type-Options"], "sandbox" in headers["Content-Security-Policy"]) == ("nosniff", True)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() - files.LINK_SECONDS - 1)
        expired = link(either_server, key)
    files.delete(key)
    for address, status, words in [(expired, 403, "expired"), (url[:-2], 403, "not valid"), (url, 404, "no longer")]:
        response = httpx.get(address)
        assert (response.status_code, words in response.json()["error"]) == (status, True)


def test_links_are_on_the_public_url(server, settings):
    settings.PUBLIC_URL = "https://trunkline.example"
    assert link(server, "tested/any").startswith("https://trunkline.example/api/v1/files/")


def test_a_download_goes_at_the_clients_pace(either_server):
    content = os.urandom(MIB) * 96
    url, process = link(either_server, key := stored(content)), psutil.Process(either_server.process.pid)
    httpx.get(link(either_server, stored()))
    before, digest = process.memory_info().rss, hashlib.sha256()
    with httpx.stream("GET", url) as response:
        time.sleep(0.6)
        assert process.memory_info().rss - before < 24 * MIB
        for piece in response.iter_bytes():
            digest.update(piece)
    assert digest.digest() == hashlib.sha256(content).digest()
    with httpx.stream("GET", url):
        time.sleep(0.2)
    eventually(lambda: not any(file.path.endswith(key) for file in process.open_files()))
    files.delete(key)


def test_s3_checks_the_signature(use_bucket, server):
    use_bucket()
    url = link(server, stored())
    query = parse_qs(urlsplit(url).query)
    assert (query["X-Amz-Algorithm"], query["X-Amz-Expires"]) == (["AWS4-HMAC-SHA256"], ["900"])
    altered = [url, url.replace("attachment", "inline"), url.partition("?")[0]]
    assert [httpx.get(address).status_code for address in altered] == [200, 403, 403]


@pytest.mark.parametrize("fault", ["down", "secret", "bucket"])
def test_an_s3_failure_is_explained_without_secrets(use_bucket, fault, caplog):
    changes, words = {
        "down": ({"endpoint_url": f"http://127.0.0.1:{free_port()}"}, "S3 cannot be reached"),
        "secret": ({"secret_key": f"not-{SECRET}"}, "SignatureDoesNotMatch"),
        "bucket": ({"bucket_name": "absent"}, "NoSuchBucket"),
    }[fault]
    use_bucket(**changes)
    attempts = [lambda: files.read("tested/any"), lambda: list(files.listing("tested"))]
    if fault != "bucket":  # SeaweedFS makes a bucket at its first upload
        attempts += [stored, lambda: files.delete("tested/any")]
    for attempt in attempts:
        with pytest.raises(Unavailable, match=words) as failure:
            attempt()
        assert SECRET not in f"{failure.value} {caplog.text}"


def test_the_environment_chooses_the_storage(deployment, s3):
    key = f"tested/{uuid4()}"
    code = (
        f"import io, sys; from core import files; files.save('{key}', io.BytesIO(b'x')); print('boto3' in sys.modules)"
    )
    assert deployment.output("shell", "--no-imports", "-c", code) == "False"
    assert deployment.output("shell", "--no-imports", "-c", code, **s3.settings) == "True"
    assert s3.client.get_object(Bucket=s3.bucket, Key=key)["Body"].read() == files.read(key) == b"x"
    assert "bucket's name alone" in deployment.run("check", TRUNKLINE_S3_BUCKET="s3://files/").stderr
