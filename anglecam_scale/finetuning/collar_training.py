"""`train --actor maize`: corrections tune the detector, and polygons teach the paper's pipeline."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from anglecam_scale.errors import UsageError
from anglecam_scale.imaging import decode
from anglecam_scale.maize.collar import Collar, CollarFinder
from anglecam_scale.maize.methods import DETECTOR, collar_model, finder
from anglecam_scale.maize.stems import same
from anglecam_scale.maize.trials.corrections import FILE, FOLDER
from anglecam_scale.progress import say
from anglecam_scale.results import output
from anglecam_scale.storage.store import Store
from anglecam_scale.storage.whole_file import replace_file
from anglecam_scale.sweep.actors.maize_notes import read_corrections
from anglecam_scale.sweep.swept_photos import MaizePhotos
from anglecam_scale.sweep.workspace import workspace

if TYPE_CHECKING:
    from anglecam_scale.finetuning.mask_training import MaskTraining

Examples = list[tuple[Path, list[Collar]]]


@dataclass(frozen=True)
class Agreement:
    """With the corrections that were trained on."""

    mae_deg: float | None  # from the stem, where both see a collar
    disputed: int  # photos in which only one of the two does


@dataclass(frozen=True)
class TunedDetector:
    base: str
    with_collar: int
    without_collar: int
    before: Agreement
    after: Agreement


def train_collars(
    labels: str | Path,
    destination: Callable[[], Path],
    *,
    model: str | None,
    letr: str | Path | None,
    photos: str | Path | None,
    epochs: int | None,
    seed: int,
) -> "TunedDetector | MaskTraining":
    """`destination` gives the file to write, or refuses if it has come to exist."""
    if destination().suffix != ".safetensors":
        raise UsageError("A maize model is a safetensors file. End --out in .safetensors.")
    if not 0 <= seed < 2**32:
        raise UsageError("Give a seed from 0 to 2^32.")
    if (folder := _sweep_of(labels)) is not None:
        if letr or photos or epochs is not None:
            raise UsageError("--letr, --photos and --epochs are for COCO polygons. Leave them out.")
        return _tuned(MaizePhotos(folder), destination, model, seed)
    if not (coco := Path(labels).expanduser()).is_file():
        raise UsageError(
            f"{labels} is neither a maize sweep nor a file. Give the --out of a sweep that you "
            "corrected with `label --actor maize`, or a COCO JSON."
        )
    from anglecam_scale.finetuning.mask_training import train_paper
    from anglecam_scale.labels.coco import read_coco

    beside = Path(photos).expanduser() if photos else None
    if model or not letr:
        read_coco(coco, beside)  # so that a wrong file is called that
        raise UsageError(
            "COCO polygons train the paper's pipeline. Give --letr CHECKPOINT, and no --model."
        )
    return train_paper(
        coco,
        destination(),
        Path(letr).expanduser(),
        photos=beside,
        epochs=epochs,
        seed=seed,
        overwrite=destination().exists(),
    )


def _sweep_of(labels: str | Path) -> str | None:
    """The sweep's folder, also if its corrections are named in its place."""
    place = re.sub(rf"(?<![^/])({re.escape(FILE)}|{FOLDER})$", "", str(labels).rstrip("/")) or "."
    is_file = Path(place).expanduser().is_file()
    return place if not is_file and Store(place).exists(output.RECORD) else None


def _tuned(
    swept: MaizePhotos, destination: Callable[[], Path], model: str | None, seed: int
) -> TunedDetector:
    if (base := collar_model(model)).layout != DETECTOR:
        raise UsageError(f"Corrections tune the detector, and {model} is the paper's pipeline.")
    with workspace() as work:
        say("Reading the corrected photos")
        examples = _examples(swept, work.scratch)
        from anglecam_scale.training.collars import fine_tune

        destination().parent.mkdir(parents=True, exist_ok=True)
        fine_tune(base.files[0], examples, tuned := work.scratch / "tuned.safetensors", seed)
        say("Comparing both models with the corrections")
        before, after = (_agreement(finder(m), examples) for m in (base, collar_model(str(tuned))))
        replace_file(destination(), tuned.read_bytes())
    with_collar = sum(bool(collars) for _, collars in examples)
    return TunedDetector(base.version, with_collar, len(examples) - with_collar, before, after)


def _examples(swept: MaizePhotos, scratch: Path) -> Examples:
    corrections, examples = read_corrections(swept.store), Examples()
    for row in swept.doubtful_first(None):
        if correction := corrections.of(row["photo_id"], row["sha256"]):
            (copy := scratch / row["sha256"]).write_bytes(swept.file(row))
            examples.append((copy, correction.clicked(row["model_collars"])))
    if not examples:
        raise UsageError(
            f"{swept.store.url} has no corrections. Make some with `label --actor maize`."
        )
    return examples


def _agreement(find: CollarFinder, examples: Examples) -> Agreement:
    pairs = [(find(decode.upright(file.read_bytes())), clicked) for file, clicked in examples]
    errors = [
        abs((ours.angle_from_stem_deg or 0) - (theirs.angle_from_stem_deg or 0))
        for found, clicked in pairs
        if found
        for theirs in clicked
        for ours in [next((each for each in found if same(each, theirs)), found[0])]
    ]
    disputed = sum(bool(found) != bool(clicked) for found, clicked in pairs)
    return Agreement(sum(errors) / len(errors) if errors else None, disputed)
