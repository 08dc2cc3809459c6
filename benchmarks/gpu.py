"""The angle model's rate and drift on a GPU, from pixels and from JPEG bytes.

    PYTHONPATH=. python benchmarks/gpu.py CHECKPOINT [--photos FOLDER] [--device cpu --count 8]

It needs only torch, torchvision and timm, and downloads nothing. The photos are the packaged
renders unless given. Drift is against float32 on photos decoded by the CPU.
"""

import argparse
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.io import decode_jpeg, read_file

from anglecam_scale.imaging.resize import MEASURE_PX
from anglecam_scale.locations import SAMPLE
from anglecam_scale.models import liad
from anglecam_scale.models.engines import Outputs
from anglecam_scale.models.engines.pytorch import CUDA_PRECISIONS, TorchEngine
from anglecam_scale.models.published import PublishedNetwork, read_checkpoint

BATCH = 256


def pixels(files: list[Tensor], device: str) -> Tensor:
    """Bilinear with no antialiasing, as OpenCV's resize is."""
    squashed = [
        functional.interpolate(photo[None].float(), MEASURE_PX, mode="bilinear")
        for photo in decode_jpeg(files, "RGB", device=device)
    ]
    return torch.cat(squashed).round().byte().permute(0, 2, 3, 1).contiguous()


def report(name: str, run: Callable[[], Outputs], reference: Outputs, count: int, threads: int):
    changes = liad.mean_angle(run() - reference)  # also warms up
    calls, began = max(count // len(reference), 1), time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        photos = sum(pool.map(lambda _: len(run()), range(calls)))
    rate = photos / (time.perf_counter() - began)
    drift = f"drift {np.abs(changes).mean():.3f}°, bias {changes.mean():+.3f}°"
    print(f"{name:42} {rate:9,.1f} photos a second; {drift}", flush=True)


def from_jpeg(engine: TorchEngine, files: list[Tensor], decoder: str) -> Outputs:
    return engine.outputs(pixels(files, decoder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--photos", type=Path, default=SAMPLE)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--count", type=int, default=20_000, help="photos for each figure")
    given = parser.parse_args()
    if given.device == "cuda" and not torch.cuda.is_available():
        parser.error("there is no CUDA GPU. Try --device cpu --count 8.")
    paths = islice(cycle(sorted(given.photos.rglob("*.jpg"))), min(BATCH, given.count))
    files = [read_file(str(path)) for path in paths]
    decoded, weights = pixels(files, "cpu").numpy(), read_checkpoint(given.checkpoint)

    reference = None
    for precision in reversed(CUDA_PRECISIONS):
        engine = TorchEngine(
            PublishedNetwork(weights).eval(), [decoded[:1]], given.device, precision, 1
        )
        reference = engine(decoded) if reference is None else reference
        report(f"{engine.name}, pixels", partial(engine, decoded), reference, given.count, 3)
    for decoder, threads in ({given.device: 1} | {"cpu": os.cpu_count() or 1}).items():
        run = partial(from_jpeg, engine, files, decoder)
        report(f"{engine.name}, JPEG decoded by {decoder}", run, reference, given.count, threads)


if __name__ == "__main__":
    main()
