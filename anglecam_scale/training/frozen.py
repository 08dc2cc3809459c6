"""The frozen backbone, as quick as it can be made, for computing training features."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from anglecam_scale.models import int8_blocks
from anglecam_scale.models.bundled import Taps
from anglecam_scale.models.engines import Engine
from anglecam_scale.models.engines.choice import best_runtime
from anglecam_scale.models.engines.pytorch import TorchEngine
from anglecam_scale.models.screen import ScreenTokens


def frozen_engine(network: Taps | ScreenTokens, input_px: int, blocks: int) -> Engine:
    blanks, threads = [np.zeros((1, input_px, input_px, 3), np.uint8)], torch.get_num_threads()
    if (runtime := best_runtime(has_gpu=True)) != "openvino":
        device = "cuda" if runtime == "cuda" else "cpu"
        return TorchEngine(network.eval(), blanks, device, "float32", threads)
    from anglecam_scale.models.engines import open_vino

    int8_blocks.quantise_finely(network.backbone.vit, blocks)
    with TemporaryDirectory() as folder:
        open_vino.convert(network.eval(), blanks, "int8", blob := Path(folder) / "network.blob")
        return open_vino.OpenVinoEngine(blob, "int8", threads)
