"""The demo's notes and verified queries. They are few and short, since the built-in model reads slowly."""

from django.db import transaction

from databases import curation
from databases.models import Database, Note, VerifiedQuery

_AUTHOR = "the demo"
_NOTES = [
    ("", "", "Net revenue means gross_usd - royalty_usd. Revenue alone means gross_usd."),
    ("", "", "Take all money and units FROM revenue, without joins, and group only by what is asked."),
    ("revenue", "units", "Streams are units where store_kind = 'streaming'."),
]


def _queries(year: int) -> list[VerifiedQuery]:
    in_year = {"name": "year", "type": "integer", "example": str(year)}
    return [
        VerifiedQuery(
            question=f"What was the net revenue of each store in {year}?",
            sql="SELECT store_name, SUM(gross_usd - royalty_usd) AS net_revenue FROM revenue\n"
            "WHERE year = $1 GROUP BY store_name ORDER BY net_revenue DESC",
            parameters=[in_year],
        ),
        VerifiedQuery(
            question=f"Who were the top 5 artists by revenue in {year}?",
            sql="SELECT artist_name, SUM(gross_usd) AS revenue FROM revenue\n"
            "WHERE year = $1 GROUP BY artist_id, artist_name ORDER BY revenue DESC LIMIT $2",
            parameters=[in_year, {"name": "count", "type": "integer", "example": "5", "description": "How many."}],
        ),
        VerifiedQuery(
            question="Which accounts have Northlight in their name?",
            sql="SELECT account_id, account_name FROM accounts\n"
            "WHERE account_name ILIKE '%' || $1 || '%' ORDER BY account_name",
            parameters=[{"name": "search_term", "type": "text", "example": "Northlight"}],
            tool_name="search_accounts",
            description="Find the demo's accounts by part of their name.",
        ),
    ]


@transaction.atomic
def add(database: Database, year: int) -> None:
    """Once, so that what is deleted stays deleted. It gives way to a question or a tool that somebody has made."""
    if not Database.objects.filter(pk=database.pk, has_examples=False).update(has_examples=True):
        return
    notes = [Note(table=table, column=column, text=text) for table, column, text in _NOTES]
    questions = set(database.verified_queries.values_list("question", flat=True))
    tools = set(VerifiedQuery.objects.exclude(tool_name="").values_list("tool_name", flat=True))
    queries = [one for one in _queries(year) if one.question not in questions and one.tool_name not in tools]
    rows: list[curation.Curated] = [*notes, *queries]
    for row in rows:
        row.database = database
        curation.sign(row, _AUTHOR)
        row.save()
