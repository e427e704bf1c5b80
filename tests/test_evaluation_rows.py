"""Which results count as the same."""

import random
from collections import Counter
from decimal import Decimal
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chats.evaluation.rows import match


@pytest.mark.parametrize(
    ("expected", "actual", "same"),
    [
        ("1", "1.0", True),
        ("33.33", "33.3333", True),
        ("33.3333", "33.33", True),
        ("33.3333", "33.34", False),
        ("4.1667", "4.2", True),
        ("0.14", "0.1", False),
        ("0.003", "0.00", True),
        ("1234.4", "1234", True),
        ("33.33", "33", False),
        ("3", "3.4", False),
        ("1", "1.4", False),
        ("4.5", "4.54", False),
        ("4.2", "4.199999968210856", True),
        ("3", "3.0000000000000004", True),
        ("3.4", "3", False),
        ("0.4", "0", False),
        ("-2.5", "2.5", False),
        ("4.2000000000000000", "4.199999968210856", True),
        ("12345678.90", "12345678.91", False),
        ("1700000000.123", "1700000100.123", False),
        ("9007199254740993", "9007199254740992", False),
        ("1e+20", "100000000000000000000", True),
        ("007", "7", False),
        ("NaN", "NaN", True),
        ("2026-03-01", "2026-03-01 00:00:00+05:30", True),
        ("2026-03-01", "2026-03-01 00:00:01", False),
        (None, "", False),
        (None, "0", False),
        ("a", "A", False),
    ],
)
def test_cells(expected, actual, same):
    assert match([[expected]], [[actual]]) is same


@pytest.mark.parametrize("reference", ["ROUND (avg(x))", "avg(x)::int", "CAST(avg(x) AS bigint)", "x::numeric(9, 0)"])
def test_a_reference_that_rounds(reference):
    pairs = [("3", "3.4"), ("4.5", "4.54"), ("3", "3.6"), ("0", "0.4")]
    assert [match([[ours]], [[theirs]], reference=reference) for ours, theirs in pairs] == [True, True, False, False]
    assert not match([["3"]], [["3.4"]], reference="SELECT count(*) AS interest FROM playground")


def test_rounding_does_not_loosen_the_pairing():
    expected = [("a", "1.111"), ("b", "1.112"), ("c", "2.226")]
    assert match(expected, [("2.23", "c"), ("1.11", "b"), ("1.11", "a")])
    assert not match(expected, [("2.23", "a"), ("1.11", "b"), ("1.11", "c")])


def test_no_rows():
    assert (match([], []), match([], [[None]]), match([[None]], [])) == (True, False, False)


def tables(cells, width, **size):
    return st.lists(st.tuples(*[cells] * width), **size)


@given(st.data(), st.integers(1, 4), st.booleans())
def test_it_agrees_with_trying_every_choice_of_columns(data, height, ordered):
    cells = st.sampled_from(["1", None])
    expected, actual = (data.draw(tables(cells, width, min_size=height, max_size=height)) for width in (2, 4))
    compared = list if ordered else Counter
    possible = any(
        compared((row[i], row[j]) for row in actual) == compared(expected) for i, j in permutations(range(4), 2)
    )
    assert match(expected, actual, ordered) == possible


@given(tables(st.integers(-(10**6), 10**6), 3, min_size=1, max_size=8), st.randoms(use_true_random=False))
def test_shuffled_widened_and_rounded_rows_match_until_one_changes(numbers, rng):
    expected = [[str(Decimal(number).scaleb(-4)) for number in row] for row in numbers]
    order = rng.sample(range(3), 3)
    actual = [["extra", *(f"{Decimal(row[column]):.2f}" for column in order)] for row in expected]
    rng.shuffle(actual)
    assert match(expected, actual)
    rng.choice(actual)[rng.randint(1, 3)] = "999"
    assert not match(expected, actual)


def test_wide_results_whose_columns_look_alike():
    """Trying every order of these would never end."""
    rng = random.Random(1)
    columns = [rng.sample(["0", "1"] * 50, 100) for _ in range(60)]
    assert match(list(zip(*columns, strict=True)), list(zip(*reversed(columns), strict=True))[::-1])
    diagonal = [[str(int(row == column)) for column in range(20)] for row in range(20)]
    assert not match(diagonal, [[*row[:-1], row[0]] for row in diagonal])
