"""Where the package keeps and finds its files."""

import os
from pathlib import Path

from anglecam_scale.errors import UsageError

PACKAGE = Path(__file__).parent
SAMPLE = PACKAGE / "sample"
TILT_SCENES = PACKAGE / "scenes" / "tilt_set.parquet"
WEIGHTS = PACKAGE / "models" / "weights"
INT8_CALIBRATION = WEIGHTS / "int8.npz"
# A wheel carries schemas/ inside the package; a checkout has it at the root.
SCHEMAS = PACKAGE / "schemas" if (PACKAGE / "schemas").is_dir() else PACKAGE.parent / "schemas"


def cache_dir(name: str) -> Path:
    """A folder for things that can be downloaded or built again."""
    import platformdirs  # late, so that the networks load on a machine with only PyTorch

    root = os.environ.get("ANGLECAM_CACHE") or platformdirs.user_cache_dir("anglecam-scale")
    folder = Path(root).absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def data_dir() -> Path:
    """Other people's photos and textures, which recipes and benchmarks need but cannot ship."""
    folder = os.environ.get("ANGLECAM_DATA")
    if not folder or not Path(folder).is_dir():
        raise UsageError("Set ANGLECAM_DATA to the folder that holds inat-photos and the rest.")
    return Path(folder)
