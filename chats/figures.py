"""Whether the figures in an answer are ones that the model was given. A small model adds up rows in its head, badly."""

import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation

_GIVEN = re.compile(r"\d+(?:\.\d+)?")
_WRITTEN = re.compile(r"\d+(?:[.,'’\u202f\u00a0]\d+| \d{3}\b)*")
_SCALES = [Decimal(10) ** power for power in (0, 2, -3, -6, -9)]  # as is, per cent, thousands, millions, billions
_SMALL = 12  # such a number is more likely a rank, a month or a count of the rows in sight


def are_grounded(answer: str, given: str) -> bool:
    """Rounding and any country's separators are allowed."""
    known = [number * scale for number in set(map(Decimal, _GIVEN.findall(given))) for scale in _SCALES]

    def is_known(figure: Decimal) -> bool:
        unit = Decimal(1).scaleb(int(figure.as_tuple().exponent))
        return (unit == 1 and figure <= _SMALL) or any(abs(figure - number) < unit for number in known)

    return all(
        written in given or any(all(map(is_known, reading)) for reading in _readings(written))
        for written in _WRITTEN.findall(answer)
    )


def _readings(written: str) -> list[list[Decimal]]:
    """With a decimal point, with a decimal comma, and as several numbers, such as a date's."""
    readings = (
        [[*map(Decimal, re.split(r"\D", written))]] if re.fullmatch(r"\d\d?\D\d\d?\D\d{4}|.* .*", written) else []
    )
    for point in ".,":
        with suppress(InvalidOperation):
            readings.append([Decimal(re.sub(rf"[^\d{point}]", "", written).replace(point, "."))])
    return readings
