"""Imports between the packages run one way."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter

from anglecam_scale.locations import PACKAGE

# Storage borrows SQL quoting and the hiding of secrets, and a recipe renders the maize sample.
EXCEPTIONS = {("storage", "sources"), ("storage", "fetching"), ("maize", "scenes")}


def test_no_package_imports_one_that_imports_it():
    imports = defaultdict(set)
    for file in PACKAGE.glob("*/**/*.py"):
        own = file.relative_to(PACKAGE).parts[0]
        named = re.findall(r"(?:from|import) anglecam_scale\.(\w+)", file.read_text("utf-8"))
        imports[own] |= {name for name in named if name != own and (own, name) not in EXCEPTIONS}
    order = list(TopologicalSorter(imports).static_order())
    assert sorted(layers := ["biomes", "sweep", "labels", "analysis"], key=order.index) == layers
