"""Depth maps for pseudo-NIR: from the files beside the photos, or from Depth Anything V2."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from anglecam_scale.cluster import pools, ray_runtime
from anglecam_scale.errors import UnavailableError, UsageError
from anglecam_scale.finetuning.examples import (
    LAMP_RANGE_M,
    TuningExample,
    Values,
    decoded,
)
from anglecam_scale.imaging.resize import MEASURE_PX, in_known_shape
from anglecam_scale.models import weight_cache
from anglecam_scale.storage.cache import cache_folder
from anglecam_scale.storage.cached_files import is_intact, write_checked
from anglecam_scale.threads import in_threads

FILES = "files"


def from_files(examples: Sequence[TuningExample]) -> list[Values]:
    def read(example: TuningExample) -> Values:
        if example.depth is None:
            raise UsageError(
                f"{example.photo} has no depth map in {example.photo.stem}_dpm.npy.\n"
                "Add it, or give --pseudo-nir a depth model."
            )
        try:
            return _checked(np.load(example.depth).squeeze(), example.depth)
        except (OSError, ValueError, EOFError, AttributeError, TypeError) as error:
            raise UsageError(f"Cannot read the depth map {example.depth}: {error}") from None

    return in_threads(read, examples)


def from_model(examples: Sequence[TuningExample], model: str, room: pools.Capacity) -> list[Values]:
    """`model` is a Hugging Face name or a folder. Only photos that it has not seen reach Ray."""
    import ray.data

    identity = [model]
    if (folder := Path(model).expanduser()).is_dir():
        model = str(folder.resolve())
        identity = [weight_cache.sha256(x) for x in sorted(folder.iterdir()) if x.is_file()]
    key = hashlib.sha256(repr((identity, LAMP_RANGE_M)).encode()).hexdigest()
    cache = cache_folder(f"depth/{key[:24]}")
    files = [cache / f"{example.sha256}.npy" for example in examples]
    if new := [(x.photo, f) for x, f in zip(examples, files, strict=True) if not is_intact(f)]:
        plan = pools.plan(room, len(new))
        pool = plan.measure or plan.prepare
        with ray_runtime.quiet_and_explained():
            # Decoded first, because the actors may leave no CPU for that.
            photos = decoded([photo for photo, _ in new]).materialize()
            stage = photos.map_batches(
                EstimateDepth,
                fn_constructor_args=(model, pool.threads, bool(pool.gpus)),
                batch_size=8,
                num_cpus=pool.cpus,
                num_gpus=pool.gpus,
                compute=ray.data.ActorPoolStrategy(size=pool.actors),
            )
            for result in stage.iter_rows():
                photo, file = new[result["row"]]
                np.save(content := io.BytesIO(), _checked(np.array(result["depth_m"]), photo))
                write_checked(file, content.getvalue())
    return [np.load(file) for file in files]


class EstimateDepth:
    """The Ray Data actor. It loads on its first batch, where an error reaches the user intact."""

    def __init__(self, model: str, threads: int, on_gpu: bool) -> None:
        self._name, self._threads, self._device = model, threads, "cuda" if on_gpu else "cpu"
        self._loaded: tuple[Any, Any] | None = None

    def __call__(self, batch: dict[str, Values]) -> dict[str, Values]:
        import torch

        processor, model = self._loaded = self._loaded or self._load()
        torch.set_num_threads(self._threads)
        inputs = processor(images=[x.copy() for x in batch["pixels"]], return_tensors="pt")
        with torch.inference_mode():
            depth_m = model(**inputs.to(self._device)).predicted_depth
        # The model gives a share of its range. The authors set that range to the lamp's, which
        # keeps the order of far things, where a cut at 9 m would leave most of a view flat.
        depth_m = depth_m * (LAMP_RANGE_M / model.config.max_depth)
        return {"row": batch["row"], "depth_m": depth_m.float().cpu().numpy()}

    def _load(self) -> tuple[Any, Any]:
        from transformers import AutoImageProcessor, AutoModelForDepthEstimation

        try:
            model = AutoModelForDepthEstimation.from_pretrained(self._name)
            processor = AutoImageProcessor.from_pretrained(self._name)
        except Exception as error:  # the hub's errors share no base class
            cause = str(error).strip().partition("\n")[0]
            raise UnavailableError(
                f"Could not load the depth model {self._name}: {cause}\n"
                f"Rerun online, or give --pseudo-nir a saved model's folder or `{FILES}`."
            ) from None
        if getattr(model.config, "depth_estimation_type", None) != "metric":
            raise UsageError(f"{self._name} gives no metres. Use a Metric Depth Anything V2.")
        return processor, model.to(self._device).eval()


def _checked(depth_m: Values, origin: Path) -> Values:
    if depth_m.ndim != 2 or not depth_m.min() >= 0 or depth_m.min() == depth_m.max():
        raise UsageError(
            f"The depth of {origin} is flat, negative, or no 2-D array of numbers.\n"
            "Replace it or remove the photo."
        )
    near = in_known_shape(depth_m).astype(np.float32).clip(max=LAMP_RANGE_M)
    return cv2.resize(near, (MEASURE_PX, MEASURE_PX), interpolation=cv2.INTER_AREA).astype("f2")
