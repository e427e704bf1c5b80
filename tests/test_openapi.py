"""Schemathesis, on every route of our own OpenAPI document."""

import subprocess
import sys
from pathlib import Path

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"


def test_generated_requests_get_documented_replies(connect, postgres, server, vendors, tmp_path):
    api = connect(postgres.url("shop", "clerk"))
    vendors.script(*["Fine."] * 2000)
    answer = api.ask("Hi", chat := api.new_chat(), attachments=[{"url": "data:,a"}]).last("done")["messageId"]
    known = {
        "chat_id": chat,
        "message_id": answer,
        "attachment_id": api.messages(chat)["data"][0]["attachments"][0]["id"],
    }
    (tmp_path / "schemathesis.toml").write_text(
        "[parameters]\n" + "".join(f'"path.{name}" = "{value}"\n' for name, value in known.items())
    )
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.url}/api/openapi.json",
        "--url",
        server.url,
    ]
    command += ["-H", f"Authorization: Bearer {api.token}", "--checks", CHECKS, "--seed", "1", "--max-examples", "8"]
    command += ["--phases", "fuzzing", "--suppress-health-check", "all", "--generation-database", "none"]
    # Deleting comes last, so that the other routes find the conversation.
    for selection in ("--exclude-method", "--include-method"):
        done = subprocess.run(
            [*command, selection, "DELETE"], cwd=tmp_path, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stdout[-6000:]
