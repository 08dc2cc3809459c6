"""Numbers and yes-or-no values in users' tables. Each function checks a column and gives SQL."""

from anglecam_scale.sources.tables import Table

_TYPOGRAPHIC = "".join(map(chr, [*range(0xFF10, 0xFF1A), 0xFF0E, 0xFF0D, 0x2212, 0x2013]))
_PLAIN = "0123456789.---"


def latitude(table: Table, column: str) -> str:
    return _degrees(table, column, 90, "NS")


def longitude(table: Table, column: str) -> str:
    return _degrees(table, column, 180, "EW")


def metres(table: Table, column: str, whole: bool = False) -> str:
    """In a column that is known to hold `whole` numbers, 1.234 and 1,234 both pass a thousand."""
    text = f"regexp_replace({_typed(table, column)}, '[ ''\u00a0\u202f]|m$', '', 'g')"
    # Files with decimal commas, in which a point may mark thousands, have semicolons.
    marks = "[.,]" if whole or table.separator == ";" else ","
    grouped = rf"regexp_full_match({text}, '[1-9]\d?\d?({marks}\d\d\d)+')"
    if whole:
        text = f"if({grouped}, translate({text}, '.,', ''), {text})"
    else:
        table.refuse(column, grouped, "That could be thousands or decimals. Write whole metres.")
    value = _number(text)
    table.refuse(
        column,
        f"{text} IS NOT NULL AND isfinite({value}) IS NOT TRUE",
        "Write metres as a number, such as 25, or leave it empty.",
    )
    return f"abs({value})"


def truth(table: Table, column: str) -> str:
    value = f"try_cast({table.verbatim(column)} AS BOOLEAN)"
    unread = f"{table.verbatim(column)} IS NOT NULL AND {value} IS NULL"
    table.refuse(column, unread, "Write true or false, or leave it empty.")
    return value


def unchecked(table: Table, column: str, units: str) -> str:
    """Null for what is no number. The characters of `units` may stand around one."""
    return _number(f"trim({_typed(table, column)}, '{units}')")


def _degrees(table: Table, column: str, limit: int, sides: str) -> str:
    text = _typed(table, column)
    bare = _number(f"trim({text}, ' °{sides}')")
    signed = f"if(contains({text}, '{sides[1]}'), -abs({bare}), {bare})"
    # The plain cast comes first because it is many times quicker.
    plain = f"try_cast({column}::VARCHAR AS DOUBLE)"
    value = f"if(isfinite({plain}), {plain}, {signed})"
    table.refuse(
        column,
        f"CASE WHEN abs({value}) <= {limit} THEN false ELSE {text} IS NOT NULL END",
        f"Write decimal degrees from -{limit} to {limit}, such as -33.92, or leave it empty.",
    )
    return value


def _typed(table: Table, column: str) -> str:
    return f"translate({table.verbatim(column)}, '{_TYPOGRAPHIC}', '{_PLAIN}')"


def _number(text: str) -> str:
    return f"try_cast(replace({text}, ',', '.') AS DOUBLE)"
