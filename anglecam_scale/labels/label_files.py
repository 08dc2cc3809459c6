"""The files beside a photo.

The authors' NAME.csv holds leaves and NAME_sim.csv distributions. The latter has no header, and
their labelling tool leaves out its ends. A leaf's `rolling` is its curl, which our fit ignores.
"""

import codecs
import csv
import itertools
import math
import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anglecam_scale.errors import UsageError
from anglecam_scale.labels import targets
from anglecam_scale.models.liad import NODES_DEG, mean_angle, normalised
from anglecam_scale.progress import warn
from anglecam_scale.storage.whole_file import replace_file
from anglecam_scale.tables.headers import HEADER_WITHIN_LINES, header_among, header_key

_NO_VALUE = ("", "na", "nan")
_LONGEST_HEADER = 100_000
_SEPARATORS = ";\t|, "  # a comma beside one of the first three is a decimal mark
_FITS_DIFFER_DEG = 3  # more than two programs' fits of the same leaves do
_SAVED_TOGETHER_S = 60


class Leaf(NamedTuple):
    id: int
    x: float | None  # pixels from the left
    y: float | None  # pixels from the top
    angle: float  # 0 is flat, 90 upright
    rolling: float | None = 0


def leaves_file(photo: Path) -> Path:
    """A project of the authors' labelling tool has the folders `images` and `labels`."""
    project = photo.parent.parent
    apart = photo.parent.name == "images" and (project / "project.json").exists()
    return (project / "labels" if apart else photo.parent) / f"{photo.stem}.csv"


def liads_file(photo: Path) -> Path:
    own, theirs = _liads_files(photo)
    return theirs if _is_from_authors_tool(photo) and theirs.exists() else own


def _liads_files(photo: Path) -> tuple[Path, Path]:
    """Ours, and the authors' tool's, which in a project lies one folder deeper."""
    own = leaves_file(photo).with_name(f"{photo.stem}_sim.csv")
    return own, own if own.parent == photo.parent else own.parent / "labels" / own.name


def _is_from_authors_tool(photo: Path) -> bool:
    """Whether that tool saved the leaves last. In a project, either program may have."""
    file, (own, theirs) = leaves_file(photo), _liads_files(photo)
    if own == theirs:
        return False
    with suppress(OSError):
        if re.search(rb"\d\.0\b", file.read_bytes()):  # we write whole numbers with no point
            return True
    # A spreadsheet drops the point too, but leaves none of our other files.
    return theirs.exists() and not own.exists() and not _original(file).exists()


def _original(file: Path) -> Path:
    return file.with_name(f"{file.name}.orig")


def read_leaves(photo: Path) -> list[Leaf]:
    """Empty if there is no file. A row with no angle is a grid point that had no leaf."""
    leaves = _leaves_in(leaves_file(photo))
    return _filled(leaves) if _is_from_authors_tool(photo) else leaves


def _filled(leaves: list[Leaf]) -> list[Leaf]:
    """In the authors' tool, a click is 0° until its angle is typed in."""
    return [leaf for leaf in leaves if leaf.angle > 0]


def _leaves_in(file: Path) -> list[Leaf]:
    """Leaves that share an id get new ones."""
    if not file.exists():
        return []
    (line, header), *rows = _rows(file, header_word="angle")
    names = [header_key(name) for name in header]
    if names.count("angle") != 1:
        problem = "there is no `angle` column, or there are two"
        raise _bad(file, line, problem, "The header is id,x,Y,angle,rolling")
    leaves = []
    for position, (line, cells) in enumerate(rows, 1):
        if any(cells[len(names) :]) or len(cells) <= names.index("angle"):
            raise _bad(file, line, f"{len(cells)} values stand under {len(names)} column names")
        named = dict(zip(names, cells, strict=False))
        number, x, y, angle, rolling = (
            _number(named.get(name, ""), file, line) for name in Leaf._fields
        )
        if angle is not None:
            if not 0 <= angle <= 90:
                raise _bad(file, line, f"the angle is {angle:g}", "Give 0 (flat) to 90 (upright)")
            leaves.append(Leaf(position if number is None else int(number), x, y, angle, rolling))
    if len({leaf.id for leaf in leaves}) < len(leaves):
        return [leaf._replace(id=number) for number, leaf in enumerate(leaves, 1)]
    return leaves


def read_liads(photo: Path) -> NDArray[np.float32] | None:
    """The stored distributions, or else those fitted to the leaves. None if it has no label."""
    leaves, file = read_leaves(photo), liads_file(photo)
    if file.exists():
        stored = _liads_in(file)
        if not (leaves_file(photo).exists() and _is_outdated(photo, stored, leaves)):
            return normalised(stored)
    return _fitted(leaves) if leaves else None


def _is_outdated(photo: Path, stored: NDArray[np.float64], leaves: list[Leaf]) -> bool:
    """Whether the leaves were edited after these distributions were fitted to them."""
    is_ours = stored.shape[0] == 1 + targets.VARIANTS and np.allclose(stored.sum(axis=1), 1)
    if is_ours and liads_file(photo).read_text(errors="replace").encode() == _liads_text(stored):
        return not (leaves and np.allclose(stored[0], _fitted(leaves)[0], rtol=0, atol=1e-5))
    # Another program's fit cannot be repeated, least of all of curled leaves. A copy may have
    # changed the files' times, so they alone decide nothing.
    edited, fitted = (file(photo).stat().st_mtime for file in (leaves_file, liads_file))
    if edited <= fitted or not leaves:
        return False
    if not any(leaf.rolling for leaf in leaves):
        fit = targets.fit_beta(angles := [leaf.angle for leaf in leaves])
        means = np.array([np.mean(angles), 90 * fit.alpha / (fit.alpha + fit.beta)])
        if np.abs(means - mean_angle(normalised(stored)[0])).min() > _FITS_DIFFER_DEG:
            return True
    if edited > fitted + _SAVED_TOGETHER_S:
        warn(
            f"In {leaves_file(photo).parent}, leaves were saved later than the NAME_sim.csv that "
            "another program fitted, which is still used. Delete it for any photo that you edited."
        )
    return False


def _liads_in(file: Path) -> NDArray[np.float64]:
    rows: list[NDArray[np.float64]] = []
    for line, cells in _rows(file):
        cells = cells if cells[-1] else cells[:-1]
        row = _numbers(cells, file, line)
        if len(row) not in ([len(rows[0])] if rows else [len(NODES_DEG), len(NODES_DEG) - 2]):
            raise _bad(file, line, f"there are {len(row)} values", "All lines need 43, or all 41")
        if not (row.min() >= 0 and row.max() > 0):
            raise _bad(file, line, "a value is missing or negative, or all are zero")
        rows.append(row)
    dropped_ends = (len(NODES_DEG) - len(rows[0])) // 2  # by the authors' labelling tool
    return np.pad(np.array(rows), ((0, 0), (dropped_ends, dropped_ends)))


def write_leaves(photo: Path, leaves: Sequence[Leaf]) -> None:
    """Each file is replaced whole, and a crash never leaves the two at odds."""
    contents = _contents(photo, leaves)
    for file in _liads_files(photo):
        file.unlink(missing_ok=True)
    if not contents:
        leaves_file(photo).unlink(missing_ok=True)
    for file, content in contents.items():
        file.parent.mkdir(exist_ok=True)
        replace_file(file, content)


def edit_leaves(photo: Path, leaves: Sequence[Leaf]) -> None:
    """Like `write_leaves`, but others' files are kept, and come back when their leaves do."""
    keep_originals(photo)
    if not _restored(photo, sorted(leaves)):
        write_leaves(photo, leaves)


def keep_originals(photo: Path) -> None:
    """Copies the files to .orig, if writing the leaves again would lose anything that they hold."""
    ours, files = _contents(photo, read_leaves(photo)), _label_files(photo)
    held = {file: file.read_bytes() for file in files if file.exists()}
    kept = {file: copy.read_bytes() for file in files if (copy := _original(file)).exists()}
    if held.items() <= ours.items() or held.items() <= kept.items():
        return
    for copy in map(_original, kept):  # of an earlier edit elsewhere
        names = (copy.with_name(f"{copy.name}.{number}") for number in itertools.count(1))
        copy.rename(next(name for name in names if not name.exists()))
    for file in held:
        _copy(file, _original(file))


def _restored(photo: Path, leaves: list[Leaf]) -> bool:
    files = _label_files(photo)
    kept = [file for file in files if _original(file).exists()]
    theirs = sorted(_leaves_in(_original(leaves_file(photo))))
    if not kept or leaves not in (theirs, _filled(theirs)):
        return False
    for file in set(files).difference(kept):
        file.unlink(missing_ok=True)
    for file in kept:
        _copy(_original(file), file)
    for file in kept:
        _original(file).unlink()
    if sorted(read_leaves(photo)) == leaves:
        return True
    keep_originals(photo)  # their 0° was a leaf after all
    return False


def _label_files(photo: Path) -> list[Path]:
    return list(dict.fromkeys((leaves_file(photo), *_liads_files(photo))))


def _copy(file: Path, copy: Path) -> None:
    """With its time, which `_is_outdated` reads."""
    replace_file(copy, file.read_bytes())
    os.utime(copy, ns=(file.stat().st_atime_ns, file.stat().st_mtime_ns))


def _contents(photo: Path, leaves: Sequence[Leaf]) -> dict[Path, bytes]:
    if not all(0 <= leaf.angle <= 90 for leaf in leaves):
        raise UsageError(f"A leaf of {photo} has an angle outside 0 (flat) to 90 (upright).")
    if not leaves:
        return {}
    # Every digit, so that a leaf that was not edited reads back as it was.
    rows = (["" if x is None else repr(float(x)).removesuffix(".0") for x in row] for row in leaves)
    return {
        leaves_file(photo): _text([["id", "x", "Y", "angle", "rolling"], *rows], ","),
        _liads_files(photo)[0]: _liads_text(_fitted(leaves)),
    }


def _fitted(leaves: Sequence[Leaf]) -> NDArray[np.float32]:
    angles = sorted(float(leaf.angle) for leaf in leaves)
    return targets.liads(angles, seed=zlib.crc32(repr(angles).encode()))


def _liads_text(liads: NDArray[np.floating]) -> bytes:
    return _text([[f"{p:.7g}" for p in row] for row in liads.round(8).tolist()], " ")


def _text(rows: list[list[str]], separator: str) -> bytes:
    return "".join(f"{separator.join(row)}\n" for row in rows).encode()


def _rows(file: Path, header_word: str = "") -> list[tuple[int, list[str]]]:
    """The cells of each line that has any, with its number. A title above a header is skipped."""
    try:
        data = file.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip(" \t,;|")]
    if not lines:
        raise _bad(file, 1, "the file is empty", "Restore or delete it")
    separator = next((mark for mark in _SEPARATORS if mark in lines[0][1].strip()), " ")
    if header_word:
        first = [line[:_LONGEST_HEADER].strip(" ") for _, line in lines[:HEADER_WITHIN_LINES]]
        header = header_among(first, [header_word], _SEPARATORS)
        lines, separator = lines[header.line - 1 :], str(header.separator)
    return [(number, _cells(line, separator, file, number)) for number, line in lines]


def _cells(line: str, separator: str, file: Path, number: int) -> list[str]:
    try:
        [cells] = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
    except csv.Error as error:
        raise _bad(file, number, str(error)) from None
    return [cell.strip() for cell in cells]


def _numbers(cells: list[str], file: Path, line: int) -> NDArray[np.float64]:
    """A label has thousands, and nearly all are written plainly."""
    with suppress(ValueError):
        if np.isfinite(plain := np.array(cells, float)).all():
            return plain
    return np.array([_number(cell, file, line) for cell in cells], float)


def _number(cell: str, file: Path, line: int) -> float | None:
    if cell.casefold() in _NO_VALUE:
        return None
    try:
        if math.isfinite(value := float(cell.removesuffix("°").replace(",", "."))):
            return value
    except ValueError:
        pass
    raise _bad(file, line, f"{cell[:40]!r} is not a number")


def _bad(file: Path, line: int, problem: str, fix: str = "Correct the line") -> UsageError:
    return UsageError(f"{file}, line {line}: {problem}. {fix}.")
