"""Whether a result holds the expected rows, whatever its columns' names, order and rounding."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import accumulate, repeat
from operator import and_, ne

type Rows = Sequence[Sequence[str | None]]
type _Value = Decimal | str | None
type _Labels = Sequence[Hashable]  # one for each row; rows that cannot be told apart have the same

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[+-][0-9]{1,3})?")  # as PostgreSQL writes one, so not 007
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[ T]00:00:00([+-]\d\d(:\d\d)?)?")
_ROUNDING = re.compile(r"(?i)\bround\s*\(|(::|\bas\s)\s*((small|big)?int(eger|[248])?\b|(numeric|decimal)\s*\()")
_FLOAT_NOISE, _CENT, _HALF = Decimal("1e-6"), Decimal("0.01"), Decimal("0.5")
_MOST_DEAD_ENDS = 2_000  # columns that are all alike could otherwise be tried in every order


def match(expected_rows: Rows, actual_rows: Rows, ordered: bool = False, reference: str = "") -> bool:
    """Each expected column needs an actual one of its own, and one pairing of the rows must hold for them all.

    `reference` is the expected rows' SQL. Unless it rounds, its 3 is not taken for 3.4.
    """
    if len(expected_rows) != len(actual_rows):
        return False
    rounds = bool(_ROUNDING.search(reference))
    expected = [_Column(cells, rounds) for cells in zip(*expected_rows, strict=True)]
    actual = [_Column(cells) for cells in zip(*actual_rows, strict=True)]
    if len(expected) > len(actual) or not all(any(map(column.fits, actual)) for column in expected):
        return False
    if not expected:
        return True
    expected.sort(key=lambda column: -len(set(column.cells)))  # a key settles the pairing at once
    start = range(len(expected_rows)) if ordered else [0] * len(expected_rows)
    search, dead_ends = [_choices(expected[0], actual, start, start)], 0
    while search and dead_ends < _MOST_DEAD_ENDS:
        if (choice := next(search[-1], None)) is None:
            search.pop()
            dead_ends += 1
        elif len(search) == len(expected):
            return True
        else:
            search.append(_choices(expected[len(search)], *choice))
    return False


class _Column:
    def __init__(self, cells: Sequence[str | None], rounds: bool = False) -> None:
        self._rounds = rounds
        values = list(map(_value, cells))
        keys = [(type(value).__name__, value) for value in values]
        self.cells, self._order = cells, sorted(range(len(cells)), key=keys.__getitem__)
        self.sorted = [values[row] for row in self._order]
        self._steps = [False, *map(ne, self.sorted, self.sorted[1:])]  # where the sorted values change
        self._fitting: dict[_Column, bool] = {}

    def fits(self, actual: "_Column") -> bool:
        """Rounding keeps the order, so sorted values pair off."""
        if actual not in self._fitting:
            pairs = map(_same, self.sorted, actual.sorted, repeat(self._rounds))
            self._fitting[actual] = self.sorted == actual.sorted or all(pairs)
        return self._fitting[actual]

    def labels(self, actual: "_Column") -> tuple[_Labels, _Labels]:
        """Both columns in terms that compare exactly: values that rounding makes one, on either side, share a label."""
        ours, theirs = [0] * len(self.cells), [0] * len(self.cells)
        labels = accumulate(map(and_, self._steps, actual._steps))
        for our_row, their_row, label in zip(self._order, actual._order, labels, strict=True):
            ours[our_row] = theirs[their_row] = label
        return ours, theirs


def _choices(
    column: _Column, free: list[_Column], ours: _Labels, theirs: _Labels
) -> Iterator[tuple[list[_Column], _Labels, _Labels]]:
    """For each free column that can stand for this one: the columns left, and both sides' rows, told further apart."""
    tried = set()
    for candidate in free:
        if candidate.cells in tried or not column.fits(candidate):
            continue
        tried.add(candidate.cells)
        wanted, found = column.labels(candidate)
        wanted, found = list(zip(ours, wanted, strict=True)), list(zip(theirs, found, strict=True))
        if (counts := Counter(wanted)).items() == Counter(found).items():
            number = {label: number for number, label in enumerate(counts)}.get
            yield [one for one in free if one is not candidate], list(map(number, wanted)), list(map(number, found))


@lru_cache(maxsize=4096)
def _value(cell: str | None) -> _Value:
    if cell is None:
        return None
    if _NUMBER.fullmatch(cell):
        return Decimal(cell)
    return midnight[1] if (midnight := _MIDNIGHT.fullmatch(cell)) else cell


def _same(expected: _Value, actual: _Value, reference_rounds: bool) -> bool:
    if expected == actual or not (isinstance(expected, Decimal) and isinstance(actual, Decimal)):
        return expected == actual
    gap, (decimals, rounded) = abs(expected - actual), min((_decimals(expected), expected), (_decimals(actual), actual))
    if (decimals > 2 or _decimals(actual) > 6) and gap < min(_CENT, abs(expected) * _FLOAT_NOISE):
        return True
    if gap > _HALF.scaleb(-decimals):
        return False
    if decimals >= 2:
        return True
    # Coarser rounding must leave something: the reference chose it, but an answer may have lost it by mistake.
    return reference_rounds and bool(rounded) if rounded is expected else abs(rounded) >= (1 if decimals else 100)


def _decimals(number: Decimal) -> int:
    return max(0, -int(number.as_tuple().exponent))
