"""DIR/views.sql: every view and macro in one script, for a DuckDB client with none of our code."""

from typing import Any

from anglecam_scale.locations import SCHEMAS
from anglecam_scale.results import exclusion_file, model_error, outdated_fits, output
from anglecam_scale.storage.store import Store
from anglecam_scale.storage.whole_file import may_replace
from anglecam_scale.tables.database import identifier, literal

FILE = "views.sql"
_SIGNATURE = "-- Written by anglecam-scale, which replaces this file. Remove this line to keep it."
_USAGE = """
-- In DuckDB 1.5 or later, in this folder:  .read views.sql
-- From anywhere else, first:               SET VARIABLE folder = 'DIR or s3://bucket/DIR';"""
_MAIZE = "maize"
_OUTDATED = ", out of date"
# A view with this is bound when it is first used, so that opening an output stays quick.
_DEFERRED = " WITH (DEFER_BINDING)"


def write(store: Store) -> bool:
    """False if the user has a file of that name, which is left alone."""
    content = script(store).encode()
    is_ours = may_replace(lambda: store.open(FILE), lambda x: x.startswith(_SIGNATURE.encode()))
    if is_ours and not (store.exists(FILE) and store.read(FILE) == content):
        store.write(FILE, content)
    return is_ours


def script(store: Store, portable: bool = True) -> str:
    """If `portable`, it finds the output by the variable `folder`, and runs in R's DuckDB 1.5."""
    record = output.read_record(store)
    url = None if portable else store.url
    has_maize = store.exists(f"{_MAIZE}/columns.parquet")
    parts = [_SIGNATURE + _USAGE]
    if has_maize and not store.exists(output.COLUMNS_FILE):
        parts.append(_schema("photos").replace("CREATE TABLE", "CREATE OR REPLACE TABLE"))
    else:
        parts.append(_rows("photo_rows", url, output.PHOTOS, record))
    parts += (_schema(f"views/{file.stem}") for file in sorted(SCHEMAS.glob("views/[0-9]*.sql")))
    parts += [_exclusions(store, url), *_model_error(store, record), *_field(store, record)]
    if has_maize:
        parts.append(_rows("maize_rows", url, _MAIZE, record.get(_MAIZE)))
        parts += map(_schema, ("adjusted_means", "maize_views"))
    text = "\n\n".join(parts) + "\n"
    return text.replace(_DEFERRED, "") if portable else text


def _schema(name: str) -> str:
    return (SCHEMAS / f"{name}.sql").read_text(encoding="utf-8").strip()


def _rows(view: str, url: str | None, table: str, record: dict[str, Any] | None) -> str:
    # Matching columns by name reads every footer. They differ only while a run is changing them.
    by_name = bool(record and record.get("columns_differ", record.get("has_own_columns")))
    options = f"union_by_name = {str(by_name).lower()}, hive_partitioning = false"
    start = f"{_pattern(url)} || '/{table}/"
    shards = f"{start}shard-{'[0-9]' * 6}.parquet'"
    files = f"[\n    {start}columns.parquet',\n    {shards}\n]"
    create = f"CREATE OR REPLACE VIEW {view} AS FROM read_parquet"
    if url:
        return f"{create}({files}, allow_empty = true, {options});"
    # DuckDB 1.5 refuses a pattern that matches no file.
    return (
        f"SET VARIABLE no_{view} = (SELECT count(*) = 0 FROM glob(\n    {shards}\n));\n"
        f"{create}({files}[:if(getvariable('no_{view}'), 1, 2)], {options});"
    )


def _pattern(url: str | None) -> str:
    """DuckDB takes every path as a glob, and this one may be known only to the client."""
    folder = literal(url) if url else "coalesce(getvariable('folder'), '.')"
    return rf"regexp_replace(rtrim({folder}, '/'), '[*?\[]', '[\0]', 'g')"


def _exclusions(store: Store, url: str | None) -> str:
    if not exclusion_file.checked(store):  # then no query need read the columns that it tests
        return "CREATE OR REPLACE MACRO _is_excluded(_actor, _id, _copy, _sha256) AS false;"
    return f"""INSERT INTO stored.exclusions BY NAME FROM read_parquet(
    {_pattern(url)} || '/{exclusion_file.FILE}',
    hive_partitioning = false
) WHERE NOT undone;"""


def _model_error(store: Store, record: dict[str, Any]) -> list[str]:
    """An audit says nothing of another model than the one that it was made for."""
    if (audit := model_error.read_audit(store)) and audit.fit["model"] == record.get("model"):
        fit, is_outdated = audit.fit, outdated_fits.audit_is_outdated(store, audit)
        detail = f"RMSE on {fit['n_photos']} labelled photos of this output"
        return [
            _insert("audit_fit", fit),
            _error_row(fit["rmse_deg"], "audit", detail + _OUTDATED * is_outdated),
            *[_outdated_note("audit")] * is_outdated,
        ]
    return [_error_row(*card)] if (card := model_error.card_of(record)) else []


def _outdated_note(command: str) -> str:
    """It is returned too, so that a client shows it."""
    note = literal(outdated_fits.NOTES[command])
    return f"INSERT INTO stored.outdated_fits VALUES ({note}) RETURNING note;"


def _error_row(*cells: object) -> str:
    return f"INSERT INTO model_error VALUES ({', '.join(map(literal, cells))});"


def _field(store: Store, record: dict[str, Any]) -> list[str]:
    """Like an audit, a fit holds only for the weights that it was made for."""
    stored, weights = (
        model_error.read_field(store),
        model_error.short_hash(record.get("model") or ""),
    )
    if not stored or model_error.short_hash(stored.fit["model"]) != weights:
        gap = model_error.field_gap_of(record)
        return [_insert("field_gap", gap._asdict())] if gap else []
    species = ",\n    ".join(f"({', '.join(map(literal, row))})" for row in stored.species)
    is_outdated = outdated_fits.field_is_outdated(store, stored.basis)
    detail = stored.gap.detail + _OUTDATED * is_outdated
    return [
        _insert("field_gap", stored.gap._asdict() | {"detail": detail}),
        _insert("field_fit", stored.fit),
        f"INSERT INTO field_species VALUES\n    {species};",
        *[_outdated_note("field")] * is_outdated,
    ]


def _insert(table: str, row: dict[str, Any]) -> str:
    cells = [f"{literal(v)} AS {identifier(name)}" for name, v in row.items() if v is not None]
    return f"INSERT INTO {table} BY NAME SELECT\n    " + ",\n    ".join(cells) + ";"
