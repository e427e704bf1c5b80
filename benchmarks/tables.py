"""Prints Markdown tables, a row as soon as it is measured."""


def heading(*titles):
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
