"""Licences, however they are written. Each function takes SQL text and gives a SQL expression."""

from anglecam_scale.sources.selection import OPEN_LICENCES

_ZERO = r"\bcc ?(0|zero)\b|creativecommons org publicdomain zero"
_PUBLIC_DOMAIN = r"^pdm?\b|^public ?domain|creativecommons org (publicdomain|licenses publicdomain)"
_TERMS = {"NC": "nc|non ?commercial", "SA": "sa|share ?alike", "ND": "nd|no ?deriv[a-z]*"}
# The group holds the terms, so that an owner's name elsewhere in the text cannot add one.
_ATTRIBUTION = (
    r"(?:\bcc ?by|creativecommons org licenses by|(?:^|creative commons )attribution)"
    rf"((?: ?(?:{'|'.join(_TERMS.values())}))*)(?:\b|\d)"
)


def normalised(text: str) -> str:
    """One of OPEN_LICENCES for its code, name or URL; else the text as given; null for none."""
    words = f"trim(regexp_replace(lower({text}), '[^a-z0-9]+', ' ', 'g'))"
    stated = f"regexp_extract({words}, '{_ATTRIBUTION}', 1)"
    terms = " || ".join(
        f"if(regexp_matches({stated}, '{pattern}'), '-{term}', '')"
        for term, pattern in _TERMS.items()
    )
    return f"""CASE WHEN {is_open(text)} THEN {text}
        WHEN contains({words}, 'all rights reserved') THEN trim({text})
        WHEN regexp_matches({words}, '{_ATTRIBUTION}') THEN 'CC-BY' || {terms}
        WHEN regexp_matches({words}, '{_ZERO}') THEN 'CC0'
        WHEN regexp_matches({words}, '{_PUBLIC_DOMAIN}') THEN 'PD'
        ELSE nullif(trim({text}), '') END"""


def is_open(licence: str) -> str:
    """Whether a normalised licence is open. Null where there is none."""
    return f"({licence} IN {OPEN_LICENCES})"


def attribution(name: str, licence: str) -> str:
    """The line of credit for a photo under a normalised open licence. Null without a name."""
    return f"""CASE WHEN {licence} IN ('CC0', 'PD') THEN '' ELSE '(c) ' END || {name}
        || coalesce(' (' || {licence} || ')', '')"""
