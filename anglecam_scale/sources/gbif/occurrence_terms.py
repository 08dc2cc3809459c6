"""Darwin Core terms as records, for GBIF's search and for archives alike.

A record with no kingdom counts as a plant. A date range gives only the day or month that both ends
share. media_rows.py has the terms of an image.
"""

from collections import Counter
from collections.abc import Collection

from duckdb import DuckDBPyRelation

from anglecam_scale.progress import warn
from anglecam_scale.sources import licences, photo_urls, taxa
from anglecam_scale.sources.gbif import media_rows
from anglecam_scale.sources.source import Request
from anglecam_scale.tables import plausible

LINEAGE = ("kingdom", "phylum", "class", "order", "family", "subfamily", "tribe", "genus")
OCCURRENCE_TERMS = (
    *LINEAGE,
    *("species", "scientificName", "infraspecificEpithet", "gbifID", "occurrenceID", "datasetKey"),
    *("recordedBy", "basisOfRecord", "occurrenceStatus", "countryCode", "issue"),
    *("decimalLatitude", "decimalLongitude", "coordinateUncertaintyInMeters"),
    *("eventDate", "year", "month", "day", "dynamicProperties", "vitality"),
    *("establishmentMeans", "degreeOfEstablishment", "captive", "captive_cultivated"),
)
SPECIMEN_BASES = ("PRESERVED_SPECIMEN", "FOSSIL_SPECIMEN", "MATERIAL_SAMPLE", "MATERIAL_CITATION")
CULTIVATED_BASIS = "LIVING_SPECIMEN"  # a botanic garden or another living collection
OBSERVED_BASES = ("HUMAN_OBSERVATION", "MACHINE_OBSERVATION", "OBSERVATION", "OCCURRENCE")

_CULTIVATION = ("establishmentMeans", "degreeOfEstablishment", "captive", "captive_cultivated")
_FILTER_TERMS = {
    "country": ("countryCode",),
    "specimen": ("basisOfRecord",),
    "cultivated": ("basisOfRecord", *_CULTIVATION),
    "leafless": ("dynamicProperties", "vitality"),
}
_MISPLACED = "ZERO_COORDINATE|COORDINATE_OUT_OF_RANGE|COUNTRY_COORDINATE_MISMATCH"


def to_records(
    occurrences: DuckDBPyRelation,
    media: DuckDBPyRelation,
    known_terms: Collection[str],
    left_out: Counter[str],
) -> DuckDBPyRelation:
    """From the terms above and those of `media_rows`, as text, joined by a column `occurrence`.

    A column `in_taxa` is passed on. Without one, the records get a `lineage` for `mark_taxa`.
    """
    filtered = "in_taxa" in occurrences.columns
    tidy = [f"""nullif(trim("{t}"::VARCHAR), '') AS "{t}\"""" for t in occurrences.columns]
    rows = occurrences.select(", ".join(tidy)).select(f"*, {_WHY_NOT} AS cause")
    media = media.select("* REPLACE (occurrence::VARCHAR AS occurrence)")
    if bare := len(rows.join(media, "occurrence", "anti")):
        left_out["occurrences with no media"] += bare
    unwanted = rows.filter("cause IS NOT NULL").join(media, "occurrence")
    left_out.update(dict(unwanted.aggregate("cause, count(*)", "cause").order("1").fetchall()))
    rows = rows.filter("cause IS NULL")
    photos = media_rows.photos(media.join(rows, "occurrence", "semi"), left_out)
    rows = rows.join(photos, "occurrence").select(f"*, {_PARTS}")
    # The record's licence says nothing of its images, so one with none must not pass as open.
    is_open = f"coalesce({licences.is_open('licence')}, {photo_urls.in_bucket('media_url')})"
    filters = {
        "country": "upper(countryCode)",
        "specimen": f"basis IN {tuple(name.replace('_', '') for name in SPECIMEN_BASES)}",
        "cultivated": _CULTIVATED,
        "leafless": _LEAFLESS,
    }
    known = [name for name, terms in _FILTER_TERMS.items() if set(terms) & set(known_terms)]
    columns = [
        photo_urls.columns("media_url", is_open),
        "false AS trusted, coalesce(gbifID, occurrenceID) AS observation_id",
        "recordedBy AS observer, licence",
        f"{licences.attribution('coalesce(credited, recordedBy)', 'licence')} AS attribution",
        "datasetKey AS dataset_key, binomial AS species",
        "known_genus AS genus, family",
        _PLACE,
        # A month of an impossible year goes on as a day, like one in a user's table.
        f"coalesce({_DAY}, if({plausible.in_range_sql(_MONTH_START)}, NULL, {_MONTH_START}))"
        f" AS observed_on, {_MONTH} AS month",
        f"{is_open} AS open_licence",
        *(f"{filters[name]} AS {name}" for name in known),
        "in_taxa::BOOLEAN AS in_taxa" if filtered else f"{_NAMES} AS lineage",
    ]
    return rows.select(", ".join(columns))


def warn_of_licences(records: DuckDBPyRelation, request: Request) -> None:
    count = len(records.filter("licence IS NULL AND NOT open_licence"))
    if count and "ANY" not in request.selection.licence:
        warn(f"{count:,} images state no licence of their own. --licence any takes them.")


_PLANT_KINGDOMS = ("plantae", "plant", "plants", "vegetabilia", "viridiplantae", "chloroplastida")
_WHY_NOT = f"""CASE WHEN lower(kingdom) NOT IN {_PLANT_KINGDOMS} THEN 'media of other kingdoms'
    WHEN lower(occurrenceStatus) IN ('absent', 'ausente', 'non observé') THEN 'media of absences'
    END"""

_PARTS = f"""
    {taxa.binomial("coalesce(species, scientificName)")} AS binomial,
    {taxa.known_genus("genus", "binomial", "coalesce(species, scientificName)")} AS known_genus,
    regexp_replace(upper(basisOfRecord), '^.*/|[^A-Z]', '', 'g') AS basis,
    try_cast(decimalLatitude AS DOUBLE) AS north, try_cast(decimalLongitude AS DOUBLE) AS east,
    -- Older downloads pad a year or a month out to midnight on its first day.
    CASE WHEN NOT (year IS NOT NULL AND day IS NULL AND eventDate LIKE '%-01T00:00%')
        THEN eventDate END AS event"""

# Impossible values go on as they are, for the catalogue to blank and count.
_PLACED = f"""north + east IS NOT NULL
    AND NOT regexp_matches(coalesce(issue, ''), '{_MISPLACED}')"""
_PLACE = f"""CASE WHEN {_PLACED} THEN north END AS latitude,
    CASE WHEN {_PLACED} THEN east END AS longitude,
    try_cast(coordinateUncertaintyInMeters AS DOUBLE) AS coordinate_uncertainty_m"""

_ISO = r"coalesce(regexp_matches(event, '^\d{4}-\d\d'), false)"
_START = r"regexp_extract(event, '^\d+-\d\d(-\d\d?)?')"
_TO = r"(?:\s*(?:/|--|–|—|\||;)\s*|\s+(?:-|to)\s+)"
_END = rf"regexp_extract(event, '{_TO}(\d+(?:-\d+)*:?)', 1)"
# The end of a range may leave out what it shares with the start: 2019-09-09/27, or just a time.
_LAST = rf"""CASE WHEN NOT regexp_matches(event, '{_TO}') OR {_END} LIKE '%:' THEN {_START}
    WHEN {_END} SIMILAR TO '\d\d(-\d\d)?'
        THEN left({_START}, length({_START}) - length({_END})) || {_END}
    ELSE {_END} END"""
# Beside a range that is written in another way, year, month and day are only its start.
_OTHER_RANGE = r"""coalesce(regexp_matches(event,
    '\b(1[6-9]|20)\d\d(\d{4})?[^\d].*\b(1[6-9]|20)\d\d(\d{4})?(\b|T)'), false)"""
_DAY = f"""CASE WHEN {_ISO} THEN if({_LAST} = {_START}, try_cast({_START} AS DATE), NULL)
    WHEN NOT {_OTHER_RANGE} THEN try_cast(lpad(year, 4, '0') || '-' || month || '-' || day AS DATE)
    END"""
_MONTH = f"""try_cast(regexp_extract(
    CASE WHEN {_ISO} THEN if(left({_LAST}, 7) = left(event, 7), event[6:7], NULL)
        WHEN NOT {_OTHER_RANGE} THEN month END,
    '^(0?[1-9]|1[0-2])$') AS TINYINT)"""
_YEAR = f"if({_ISO}, left(event, 4), lpad(year, 4, '0'))"
_MONTH_START = f"try_cast({_YEAR} || '-' || {_MONTH} || '-1' AS DATE)"

_CULTIVATED = rf"""CASE WHEN basis = '{CULTIVATED_BASIS.replace("_", "")}'
        OR regexp_matches(concat_ws(' ', {", ".join(_CULTIVATION)}),
            '(?i)\b(cultivated|captive|managed|planted|true)\b') THEN true
    WHEN lower(coalesce(captive_cultivated, captive)) IN ('wild', 'false') THEN false END"""

_LEAFLESS = r"""CASE WHEN lower(vitality) = 'dead' OR regexp_matches(dynamicProperties,
        '(?i)"leaves"\s*:\s*(\[[^\]]*)?"no live leaves"') THEN true
    WHEN regexp_matches(dynamicProperties, '(?i)"leaves"\s*:[\s\[]*"(green|colored|breaking) lea')
        THEN false END"""

_NAMES = f"""['Plantae', {", ".join(f'"{rank}"' for rank in LINEAGE)}, species, binomial,
    split_part(binomial, ' ', 1), known_genus, {taxa.binomial("scientificName")},
    binomial || ' ' || infraspecificEpithet]"""
