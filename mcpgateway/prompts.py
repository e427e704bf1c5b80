"""MCP prompts: four built in, and those that staff write."""

import re

import msgspec

from accounts.cache import Cached
from mcpgateway.models import Prompt

_PLACEHOLDER = re.compile(r"\{\{ *(\w+) *(?:\|(.*?))?\}\}")
CHOICES = {"use_case": ["oltp", "olap", "hybrid", "general"], "full_featured": ["true", "false"]}

_BUILT_IN = [
    Prompt(
        name="explore-database",
        description="Get to know the current database: what it is for, its main tables and how they join.",
        text="""\
Help me get to know this database.
1. Call get_schema_info. If it gives names only, open the few that look central with table_name.
2. Look at five rows or so of each central table, and use count_rows where a size matters.
3. Tell me what the database seems to be for, its main entities and their joins, and anything odd about the data.
4. Offer three questions that it could answer.
Only read, and keep the calls few.""",
    ),
    Prompt(
        name="setup-semantic-search",
        description="Find which tables can be searched by meaning, and search them.",
        arguments="query_text: What to look for.",
        text="""\
I want to find this by meaning: {{query_text}}
1. Call get_schema_info with vector_tables_only to find the tables that hold embeddings.
2. Pick the one that fits, and tell me which text each vector column stands for, its dimensions and its index.
3. If you have a similarity search tool, use it. If not, find a close row by full-text search, and then its neighbours
   by ordering on the distance (<=>) to that row's vector.
If no table holds embeddings, give me the steps to add them with pgvector, and search by full text meanwhile.""",
    ),
    Prompt(
        name="diagnose-query-issue",
        description="Find out why a query fails, is slow, or returns the wrong rows.",
        arguments="issue_description: The query, and what is wrong with it.",
        text="""\
Help me with a query problem: {{issue_description|I will describe it; ask me for the query and what I expected.}}
Work from evidence, and stop once you have the cause:
1. Read pg://system_info to confirm the database and the role.
2. Check names, types and joins with get_schema_info.
3. For missing or surplus rows, count after each filter and join. Suspect NULLs, letter case, time zones, and joins
   that multiply rows.
4. For slowness, call execute_explain and read its analysis.
Then give me the cause, the corrected query, and the result that shows it is right.""",
    ),
    Prompt(
        name="design-schema",
        description="Design PostgreSQL tables for a set of requirements.",
        arguments="""\
requirements: What has to be stored, and how it will be used.
use_case: oltp, olap, hybrid or general.
full_featured: "true" to add what production usually needs, beyond what was asked.""",
        text="""\
Design a PostgreSQL schema for these requirements: {{requirements}}
Workload: {{use_case|general}}. Normalise for oltp, model facts and dimensions for olap, and for hybrid put reporting
views over normalised tables.
Full-featured: {{full_featured|false}}. If false, add nothing that the requirements do not call for. If true, add
change timestamps, history and partitioning where they would pay.
First call get_schema_info, to reuse what exists and follow its naming, and read pg://system_info for the version.
Give me the DDL with keys, constraints, comments and an index for each expected look-up, and list your assumptions.
Do not run it.""",
    ),
]


class Argument(msgspec.Struct):
    name: str
    description: str
    required: bool


@Cached
def _all(_: None) -> dict[str, Prompt]:
    return {prompt.name: prompt for prompt in [*_BUILT_IN, *Prompt.objects.all()]}


async def listed() -> list[Prompt]:
    return sorted((await _all.get(None)).values(), key=lambda prompt: prompt.name)


async def named(name: str) -> Prompt | None:
    return (await _all.get(None)).get(name)


def placeholders(text: str) -> dict[str, str | None]:
    """Each argument's default, or None if it is required."""
    found: dict[str, str | None] = {}
    for match in _PLACEHOLDER.finditer(text):
        if found.get(match[1]) is None:
            found[match[1]] = match[2]
    return found


def descriptions(lines: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in lines.splitlines() if line.strip())
    return {name.strip(): description.strip() for name, _, description in pairs}


def arguments_of(prompt: Prompt) -> list[Argument]:
    about = descriptions(prompt.arguments)
    return [Argument(name, about.get(name, ""), default is None) for name, default in placeholders(prompt.text).items()]


def fill(prompt: Prompt, given: dict[str, str]) -> str:
    """A missing argument becomes a request for it, which suits clients that send prompts without asking."""
    defaults = placeholders(prompt.text)

    def value(match: re.Match[str]) -> str:
        default = defaults[match[1]]
        return given.get(match[1]) or (f"[{match[1]} was not given: ask me for it]" if default is None else default)

    return _PLACEHOLDER.sub(value, prompt.text)
