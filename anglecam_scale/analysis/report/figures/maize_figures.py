"""The figures of a maize trial."""

from collections import defaultdict

from anglecam_scale.analysis.report.excerpts import Row
from anglecam_scale.analysis.report.figures.marks import Chart, Dot, Figure, Key, Line, Scale, box
from anglecam_scale.analysis.report.figures.screening import screening
from anglecam_scale.analysis.report.wording import degrees, interval, named
from anglecam_scale.labels.manual_angles import RANGES
from anglecam_scale.progress import count

_STEP_DEG = 5
_COUNTS = {"n_plots": "Plots", "n_plants": "Plants", "n_photos": "Photos"}
_TAGS = {"n_corrected": "corrected", "n_turned": "turned", "n_unclear": "unclear"}
_SPREADS = {
    "genotype": ("95% interval", "adjusted mean, with its 95% interval"),
    "plot": ("SD", "mean, with one standard deviation of its plants to either side"),
}
_CAVEATS = {
    "confounded": "confounded with its blocks or days",
    "too_many_blocks": "too many blocks to adjust for",
}
_SETTING = {"trial": "trial ", "treatment": "", "leaf_position": "leaf ", "observed_on": ""}


def maize_figures(found: Row) -> dict[str, Figure | None]:
    return {
        "maize": _angles(found) if found["histogram"] else None,
        "maize_screening": screening(found["funnel"], "rejected"),
    }


def _angles(found: Row) -> Chart:
    level, bars, groups = found["level"], found["histogram"], found["groups"]
    ends = [bars[0]["from_deg"], bars[-1]["from_deg"] + _STEP_DEG]
    # An interval from two plots can be wider than any angle, and would squeeze all the others.
    least, most = RANGES[found["origin"]]
    drawn = (row[name] for row in groups.rows for name in ("angle_deg", "low_deg", "high_deg"))
    ends += [min(max(end, least), most) for end in drawn if end is not None]
    step = 30 if max(ends) - min(ends) > 75 else 15
    low, high = step * (min(ends) // step), -step * (-max(ends) // step)
    scale = Scale(low, high, step, f"Angle from the {found['origin']}")
    counts = {name: title for name, title in _COUNTS.items() if name in groups.rows[0]}

    sections: dict[str, list[Line]] = defaultdict(list)
    sections[""].append(_histogram(bars, scale, blanks=len(counts) + 1))
    heritabilities = {
        _setting(x): h for x in groups.rows if (h := x.get("heritability")) is not None
    }
    for row in sorted(groups.rows, key=_order):
        angle, marks = row["angle_deg"], scale.rules
        marks += scale.span("interval", row["low_deg"], row["high_deg"], 50)
        if angle is not None:
            marks.append(Dot("mean", scale.at(angle), 50))
        elif (plain := row.get("plain_deg")) is not None:
            marks.append(Dot("thin-mean", scale.at(plain), 50))
        spread = (
            degrees(row["sd_deg"]) if level == "plot" else interval(row["low_deg"], row["high_deg"])
        )
        line = Line(
            named(row["name"], level.capitalize()),
            marks,
            [degrees(angle), spread, *(count(row[name]) for name in counts)],
            _caveat(row),
            tags=[f"{row[name]:,} {words}" for name, words in _TAGS.items() if row[name]],
            gallery=found["listing"].number(row["key"]),
        )
        title = _setting(row) or "No leaf position" + " or date" * (level == "plot")
        if (heritability := heritabilities.get(_setting(row))) is not None:
            title += f" · heritability {heritability:.2f}"
        sections[title].append(line)
    heading, meaning = _SPREADS[level]
    key = [Key(meaning, [*Scale(0, 1).span("interval", 0, 1, 50), Dot("mean", 50, 50)])]
    if any(map(_caveat, groups.rows)):
        key.append(Key("plain mean, not adjusted", [Dot("thin-mean", 50, 50)]))
    notes = found["chosen"].note(f"{level}s"), groups.note("leaf positions and dates")
    return Chart(
        level.capitalize(),
        scale,
        ["Mean", heading, *counts.values()],
        dict(sections),
        height_px=26,
        key=key,
        note=" ".join(filter(None, notes)),
        view=f"maize_{level}s",
    )


def _caveat(row: Row) -> str:
    why = _CAVEATS.get(row.get("caveat") or "")
    return f"{why}; plain mean {degrees(row['plain_deg'])}" if why else ""


def _order(row: Row) -> tuple[object, ...]:
    setting = (row["trial"], row["treatment"], *row["leaf_order"], row["observed_on"])
    return *(str(part or "") for part in setting), row["angle_deg"] is None, row["angle_deg"] or 0


def _histogram(bars: list[Row], scale: Scale, blanks: int) -> Line:
    tallest, marks = max(bar["n_leaves"] for bar in bars), scale.rules
    for bar in bars:
        sides = scale.at(bar["from_deg"]), scale.at(bar["from_deg"] + _STEP_DEG)
        marks.append(box("curve", sides, (100 - 92 * bar["n_leaves"] / tallest, 100)))
    leaves = sum(bar["n_leaves"] for bar in bars)
    detail = f"{leaves:,} in steps of {_STEP_DEG}°; the tallest bar is {tallest:,}"
    return Line("All counted leaves", marks, [""] * (blanks + 1), detail, is_tall=True)


def _setting(row: Row) -> str:
    words = ", ".join(before + named(row[name]) for name, before in _SETTING.items() if row[name])
    return words[:1].upper() + words[1:] if row["trial"] or not row["treatment"] else words
