"""Which of PostgreSQL's numbers a spreadsheet can hold."""

INTEGER_TYPES = {20, 21, 23, 26}  # bigint, smallint, integer, oid
TYPES = INTEGER_TYPES | {700, 701, 1700}  # real, double precision, numeric
NOT_FINITE = {"NaN", "Infinity", "-Infinity"}
_DIGITS = 15
_SMALLEST, _LARGEST = 2.2251e-308, 9.99999999999999e307


def is_rounded(number: str) -> bool:
    """Whether a spreadsheet would change this finite number."""
    if len(number) <= _DIGITS and "e" not in number:
        return False
    digits = number.partition("e")[0].replace(".", "").strip("-0")
    return bool(digits) and (len(digits) > _DIGITS or not _SMALLEST <= abs(float(number)) <= _LARGEST)
