"""What a Darwin Core Archive's meta.xml says about its tables."""

import codecs
import re
from dataclasses import dataclass
from xml.etree import ElementTree

MEDIA_ROW_TYPES = ("Multimedia", "Image", "Document")  # GBIF's and Audubon Core's, GBIF's, EOL's
_ESCAPES = {"\\t": "\t", "\\n": "\n", "\\r": "\r"}


@dataclass(frozen=True)
class Field:
    index: int | None
    default: str | None


@dataclass(frozen=True)
class TableLayout:
    row_type: str
    files: tuple[str, ...]
    encoding: str
    separator: str
    quote: str
    line_end: str
    header_lines: int
    id_index: int | None
    fields: dict[str, Field]  # by the last word of the term's address


def read_layout(meta_xml: bytes) -> tuple[TableLayout, list[TableLayout]]:
    """The core, and the extensions that hold media. Raises ValueError with the fault."""
    try:
        root = ElementTree.fromstring(meta_xml)
        core = root.find("{*}core")
        if core is None:
            raise ValueError("it has no <core>")
        extensions = [e for e in root.findall("{*}extension") if _row_type(e) in MEDIA_ROW_TYPES]
        return _table(core), [_table(extension) for extension in extensions]
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(str(error)) from None


def _table(table: ElementTree.Element) -> TableLayout:
    def setting(name: str, default: str) -> str:
        return re.sub(r"\\[tnr]", lambda escape: _ESCAPES[escape[0]], table.get(name, default))

    files = [(file.text or "").strip() for file in table.findall("{*}files/{*}location")]
    if not files:
        raise ValueError("a table names no file")
    fields: dict[str, Field] = {}
    for field in table.findall("{*}field"):
        term = _last_word(field.get("term", ""))
        fields.setdefault(term, Field(_index(field), field.get("default")))
    ids = table.findall("{*}id") + table.findall("{*}coreid")
    return TableLayout(
        row_type=_row_type(table),
        files=tuple(files),
        encoding=codecs.lookup(table.get("encoding") or "utf-8").name,
        separator=setting("fieldsTerminatedBy", ",") or ",",
        quote=setting("fieldsEnclosedBy", '"'),
        line_end=setting("linesTerminatedBy", "\n"),
        header_lines=int(table.get("ignoreHeaderLines") or 0),
        id_index=_index(ids[0]) if ids else None,
        fields=fields,
    )


def _index(element: ElementTree.Element) -> int | None:
    index = element.get("index")
    if index and int(index) < 0:
        raise ValueError(f"a column has the index {index}")
    return int(index) if index else None


def _row_type(table: ElementTree.Element) -> str:
    return _last_word(table.get("rowType", "Occurrence"))


def _last_word(address: str) -> str:
    return re.split(r"[/#:]", address.strip())[-1]
