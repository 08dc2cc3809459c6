"""Both networks and their sizes in one safetensors file."""

import json
from dataclasses import asdict
from pathlib import Path

import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from anglecam_scale.errors import UsageError
from anglecam_scale.maize.methods import PAPER
from anglecam_scale.maize.paper.letr import Letr, LetrSize
from anglecam_scale.maize.paper.segmenter import Segmenter, SegmenterSize
from anglecam_scale.storage.whole_file import replace_file

FORMAT_VERSION = 1


def write_networks(file: Path, segmenter: Segmenter, letr: Letr) -> None:
    sizes = json.dumps([asdict(segmenter.size), asdict(letr.size)])
    metadata = {"layout": PAPER, "format_version": str(FORMAT_VERSION), "sizes": sizes}
    weights = _together(segmenter, letr).state_dict()
    replace_file(file, save({name: w.cpu().contiguous() for name, w in weights.items()}, metadata))


def read_networks(file: Path) -> tuple[Segmenter, Letr]:
    try:
        with safe_open(file, "pt") as opened:
            metadata = opened.metadata() or {}
        if metadata.get("layout") != PAPER:
            raise ValueError("it holds another kind of model")
        if (found := int(metadata["format_version"])) > FORMAT_VERSION:
            raise UsageError(f"{file} has format {found}. Upgrade anglecam-scale to open it.")
        sizes = TypeAdapter(tuple[SegmenterSize, LetrSize]).validate_json(metadata["sizes"])
        segmenter = Segmenter(sizes[0])
        with torch.device("meta"):  # skips a random initialisation that loading would overwrite
            letr = Letr(sizes[1])
        _together(segmenter, letr).eval().load_state_dict(load_file(file), assign=True)
    except (OSError, SafetensorError, ValueError, KeyError, RuntimeError) as error:
        raise UsageError(
            f"{file} is not a model for the paper's pipeline: {' '.join(str(error).split())[:200]}."
            "\nGive the file that training on COCO polygons wrote."
        ) from None
    return segmenter, letr


def _together(segmenter: Segmenter, letr: Letr) -> torch.nn.Module:
    return torch.nn.ModuleDict({"segmenter": segmenter, "letr": letr})
