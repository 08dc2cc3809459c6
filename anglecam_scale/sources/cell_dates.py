"""Dates in users' tables. The order of day and month is read off the column, never guessed."""

import re
import unicodedata
from datetime import date, datetime

from anglecam_scale.sources.database import literal
from anglecam_scale.sources.staging import stage
from anglecam_scale.sources.tables import Table

_FIX = "Write dates like 2024-01-31, or leave them empty."
_TIME = r"(?i)(?:,?\s+|T)\d\d?:\d\d.*$"
_YEAR_LAST = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?")
_DAYS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d %b %y")
_MONTHS = ("%Y %m", "%m %Y", "%b %Y", "%B %Y")


def date_and_month(table: Table, column: str) -> str:
    """Checks a column and gives `observed_on` and `month` for a SELECT list."""
    # The day as written is the observer's own, whatever time or zone follows it.
    day = f"regexp_replace({table.verbatim(column)}, '{_TIME}', '')"
    days = [text for (text,) in table.db.sql(f"SELECT DISTINCT {day} FROM {table.name}").fetchall()]
    plain = {text: unicodedata.normalize("NFKC", text) for text in days if text}

    def refuse(texts: list[str], fix: str) -> None:
        if texts:
            table.refuse(column, f"{day} IN ({', '.join(map(literal, texts))})", fix)

    numeric = {text: parts for text in plain if (parts := _YEAR_LAST.fullmatch(plain[text]))}
    day_first = [text for text, parts in numeric.items() if int(parts[1]) > 12]
    month_first = [text for text, parts in numeric.items() if int(parts[3]) > 12]
    if day_first:
        refuse(month_first, f"Others, such as {min(day_first)}, have the day first. {_FIX}")
    elif not month_first:
        # Only those who put the day first write dots.
        unclear = [t for t, p in numeric.items() if p[2] != "." and int(p[1]) != int(p[3])]
        refuse(unclear, f"Its day could come first or second. {_FIX}")
    serials = [text for text in plain if re.fullmatch(r"\d{5}([.,]\d+)?", text)]
    refuse(serials, f"That looks like a spreadsheet's count of days. {_FIX}")

    read, unread = [], []
    for text in plain:
        try:
            read.append((text, *_read(plain[text], bool(month_first))))
        except ValueError:
            unread.append(text)
    refuse(unread, _FIX)
    known = stage(table.db, ("written", "day", "month"), read)
    return f"""(SELECT day::DATE FROM {known} WHERE written = {day}) AS observed_on,
        (SELECT month::TINYINT FROM {known} WHERE written = {day}) AS month"""


def _read(text: str, month_first: bool) -> tuple[str | None, str | None]:
    """The day and the month, as far as the text gives them."""
    if re.fullmatch(r"(1[89]|20)\d\d(\.0)?", text):
        return None, None
    if parts := _YEAR_LAST.fullmatch(text):
        if parts[2] == "-" and len(parts[4]) == 2:
            raise ValueError("the year could come first or last")
        year = "%Y" if len(parts[4]) == 4 else "%y"
        forms: tuple[str, ...] = (f"%m %d {year}" if month_first else f"%d %m {year}",)
    else:
        forms = ("%Y%m%d",) if re.fullmatch(r"\d{8}", text) else (*_DAYS, *_MONTHS)
    words = re.sub(r"[\s/.,:-]+", " ", re.sub(r"(?<=\d)(st|nd|rd|th)\b|(?<=Sep)t\b", "", text))
    for form in forms:
        try:
            found: date = datetime.strptime(words.strip(), form).date()
        except ValueError:
            continue
        return None if form in _MONTHS else found.isoformat(), str(found.month)
    raise ValueError("no known form")
