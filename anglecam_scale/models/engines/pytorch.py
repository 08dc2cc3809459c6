"""PyTorch: captured graphs in half precision on CUDA, and float32 as the reference everywhere."""

import threading
from collections.abc import Callable

import torch
from torch import Tensor, nn

from anglecam_scale.imaging.resize import Pixels
from anglecam_scale.models.engines import Outputs

# `mixed` multiplies in half precision but keeps sums and norms in float32.
CUDA_PRECISIONS = ("float16", "mixed", "float32")
_GRAPH_BATCHES = (16, 48, 128, 256)
_CPU_BATCH = 8


class TorchEngine:
    def __init__(
        self, network: nn.Module, input_px: int, device: str, precision: str, threads: int
    ) -> None:
        torch.set_num_threads(threads)
        torch.backends.cudnn.allow_tf32 = False  # else float32 convolutions are not float32
        self.name = f"torch-{device}-{precision}"
        self._device, self._is_mixed = device, precision == "mixed"
        self._network = network.to(device, torch.half if precision == "float16" else torch.float)
        self._turn = threading.Lock()
        self._graphs = {}
        if device == "cuda" and precision != "float32":
            shapes = ((batch, input_px, input_px, 3) for batch in _GRAPH_BATCHES)
            self._graphs = {shape[0]: _Graph(self._run, shape) for shape in shapes}

    def __call__(self, photos: Pixels) -> Outputs:
        on_cuda = self._device == "cuda"
        # Photos cross the bus as 8-bit pixels. One thread pins them while another has the GPU.
        staged = torch.empty(photos.shape, dtype=torch.uint8, pin_memory=on_cuda)
        staged.numpy()[:] = photos
        return self.outputs(staged)

    def outputs(self, photos: Tensor) -> Outputs:
        """For photos that are a tensor already, on any device."""
        batches = photos.split(_GRAPH_BATCHES[-1] if self._device == "cuda" else _CPU_BATCH)
        with self._turn:
            return torch.cat([self._runner(len(batch))(batch) for batch in batches]).cpu().numpy()

    def _runner(self, photos: int) -> Callable[[Tensor], Tensor]:
        return next((graph for size, graph in self._graphs.items() if size >= photos), self._run)

    @torch.no_grad()
    def _run(self, photos: Tensor) -> Tensor:
        # Autocast's cache would be freed under a captured graph.
        with torch.autocast(self._device, torch.half, self._is_mixed, cache_enabled=False):
            return self._network(photos.to(self._device, non_blocking=True)).float()


class _Graph:
    """One batch size's kernels, recorded once and replayed with no Python between them."""

    def __init__(self, run: Callable[[Tensor], Tensor], shape: tuple[int, ...]) -> None:
        self._photos = torch.zeros(shape, dtype=torch.uint8, device="cuda")
        aside = torch.cuda.Stream()
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):  # libraries choose their kernels in the first calls
            for _ in range(3):
                run(self._photos)
        torch.cuda.current_stream().wait_stream(aside)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._outputs = run(self._photos)

    def __call__(self, photos: Tensor) -> Tensor:
        self._photos[: len(photos)].copy_(photos, non_blocking=True)
        self._graph.replay()
        return self._outputs[: len(photos)].clone()
