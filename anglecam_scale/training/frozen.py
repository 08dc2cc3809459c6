"""Runs the frozen backbone for training, as quickly as this machine can."""

from copy import deepcopy
from functools import partial

import numpy as np
import torch

from anglecam_scale.models import hardware, int8
from anglecam_scale.models.bundled import Taps
from anglecam_scale.models.engines import Engine
from anglecam_scale.models.engines.choice import Runtime, best_runtime, runtimes_from
from anglecam_scale.models.engines.pytorch import TorchEngine
from anglecam_scale.models.screen import ScreenTokens


def frozen_engine(network: Taps | ScreenTokens, input_px: int, blocks: int) -> Engine:
    """With no drift check: the heads learn from what it gives."""
    blanks, threads = [np.zeros((1, input_px, input_px, 3), np.uint8)], torch.get_num_threads()

    def load(runtime: Runtime) -> Engine:
        own = deepcopy(network).eval()
        if runtime != "openvino" or hardware.is_arm():
            device = "cuda" if runtime == "cuda" else "cpu"
            return TorchEngine(own, blanks, device, "float32", threads)
        int8.quantise_finely(own.backbone.vit, blocks)
        from anglecam_scale.models.engines import open_vino

        return open_vino.OpenVinoEngine(
            open_vino.convert(own.eval(), blanks, "int8"), "int8", threads
        )

    return hardware.Fallback({name: partial(load, name) for name in runtimes_from(best_runtime())})
