"""The manual names every setting, tool, permission and command that the code has."""

import re
from pathlib import Path

from django.contrib.auth.models import Permission
from django.core.management import get_commands

from mcpgateway.registry import TOOLS

ROOT = Path(__file__).parent.parent


def absent_from(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert names
    return {name for name in names if not re.search(f"`{re.escape(name)}[` ]", text)}


def test_settings():
    names = re.findall(r'env\.\w+\(\s*"([A-Z_]+)"', (ROOT / "config/settings.py").read_text())
    assert not absent_from("settings.md", names)


def test_tools_and_their_arguments():
    arguments = [name for tool in TOOLS.values() for name in tool.input_schema["properties"]]
    assert not absent_from("tools.md", [*TOOLS, *arguments])


def test_permissions():
    rows = Permission.objects.filter(content_type__model="access").values_list("content_type__app_label", "codename")
    assert not absent_from("accounts.md", [f"{area}.{re.sub(r'^.*(?=[.])', '<name>', code)}" for area, code in rows])


def test_commands():
    ours = [name for name, app in get_commands().items() if (ROOT / app).is_dir()]
    assert not absent_from("commands.md", ours)
