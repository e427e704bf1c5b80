"""The tables that a question is about, and those that join them, for a schema too large to show whole."""

from itertools import zip_longest

from databases import keys, lookup
from databases.tables import Table

_MOST_NAMED = 8


def tables_for(said: list[str], tables: list[Table], budget: int) -> list[Table]:
    """Best first, each with the path that joins it to a better one. `said` is the question, then what it follows."""
    by_name, graph = {table.sql_name: table for table in tables}, keys.Graph(keys.with_guesses(tables))
    found = [lookup.search(tables, phrase)[:_MOST_NAMED] for phrase in (said[0], " ".join(said[1:]))]
    ranked = [table for pair in zip_longest(*found) for table in pair if table]
    # With no word in common, as in another language, the best guess is what most tables join.
    ranked = ranked or sorted(tables, key=lambda table: -len(graph.keys[table.sql_name]))[:_MOST_NAMED]
    chosen: dict[str, Table] = {}
    for table in ranked:
        between = [by_name[key.target_table] for path in graph.paths(table.sql_name, set(chosen))[:1] for key in path]
        for group in ([table, *between], [table]):
            new = {one.sql_name: one for one in group if one.sql_name not in chosen}
            if (size := sum(len(one.text()) + 1 for one in new.values())) <= budget:
                chosen |= new
                budget -= size
                break
    return list(chosen.values())
