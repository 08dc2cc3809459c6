"""What a trial's means leave out, and what to do about it, for a sweep's summary and the report."""

from duckdb import DuckDBPyConnection

from anglecam_scale.progress import count
from anglecam_scale.storage.url_secrets import without_folders

_CHOOSE = "choose the leaf in `label --actor maize`"
_UNCLEAR = {
    "not_singled_out": "The leaf position is a name, but no collar stands out as that leaf. "
    f"Give its number as the leaf position, or none to count every leaf, or {_CHOOSE}.",
    "foot_not_in_view": "The leaf position is a number, but the foot of the stem is not in view. "
    f"Photograph the plant down to the ground, or {_CHOOSE}.",
    "leaf_not_found": f"No collar has the leaf position's number. Check it, or {_CHOOSE}.",
    "unsure_numbers": "Leaves lie at the foot of the stem, where they are easily miscounted. "
    "Check the lowest collars in `label --actor maize`, and then press From foot.",
    "not_numbered": f"A collar could not be placed on a stem. To count it, {_CHOOSE}.",
}


def notes_on_means(db: DuckDBPyConnection) -> list[str]:
    tally = db.sql(f"""SELECT left_out, count(*), count(DISTINCT photo_id),
            {without_folders("min(photo_id)")}
        FROM maize_leaves WHERE NOT counted GROUP BY 1 ORDER BY 1""")
    notes = []
    for reason, leaves, photos, example in tally.fetchall():
        if reason in _UNCLEAR:
            notes.append(f"{count(photos, 'photo')}, such as {example}. {_UNCLEAR[reason]}")
        elif reason == "turned":
            notes.append(
                f"{leaves:,} turned {'leaf' if leaves == 1 else 'leaves'}. A photo misrepresents "
                "a leaf that points towards or away from the camera, so take it from the side."
            )
        elif reason == "other_plant":
            notes.append(f"{count(leaves, 'collar')} of other plants than the photo's main one.")
    return [f"Left out of the means: {note}" for note in notes] + _unchecked(db)


def _unchecked(db: DuckDBPyConnection) -> list[str]:
    [(photos,)] = db.sql("""SELECT count(*) FROM maize WHERE len(collars) > 1
        AND collars[1].singled_out IS NULL AND NOT corrected AND duplicate_of IS NULL""").fetchall()
    note = (
        f"This model numbers no leaves, and found several collars in {count(photos, 'photo')}. "
        "The most prominent one counts, which may not be the leaf that you meant. Check the "
        "overlays, or run `sweep OLD --out NEW --model maize-detector`."
    )
    return [note] if photos else []
