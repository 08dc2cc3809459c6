"""PyTorch: half precision on CUDA, and float32 as the reference everywhere."""

import threading

import torch

from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.models.engines import Outputs
from anglecam_scale.models.networks import Network


class TorchEngine:
    def __init__(self, network: Network, device: str, precision: str, threads: int) -> None:
        torch.set_num_threads(threads)
        torch.backends.cudnn.allow_tf32 = False  # else float32 convolutions are not float32
        self.name = f"torch-{device}-{precision}"
        self._device = device
        self._half = precision == "float16"
        self._batch = 256 if device == "cuda" else 8
        self._network = network.build().to(device)
        self._turn = threading.Lock()

    def __call__(self, photos: Pixels) -> Outputs:
        batches = torch.tensor(photos).split(self._batch)
        if self._device == "cuda":
            batches = tuple(batch.pin_memory() for batch in batches)
        half = torch.autocast(self._device, torch.float16, enabled=self._half)
        with self._turn, torch.inference_mode(), half:
            # Photos cross the bus as 8-bit pixels, and are normalised on the device.
            outputs = [self._network(x.to(self._device, non_blocking=True)) for x in batches]
            return torch.cat(outputs).float().cpu().numpy()
