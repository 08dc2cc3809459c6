import cmath
import math

import numpy as np
import pytest

from anglecam_scale.maize.collar import Collar
from anglecam_scale.maize.search import SMALLEST, Seen, Sighting, search
from anglecam_scale.maize.stems import counts_from_foot, numbered, same
from anglecam_scale.maize.windows import Pyramid, Window

REACH = 30


def plant(foot, leaves, lean=0.0, internode=60):
    """Its collars from the bottom, on alternate sides."""
    up = -1j * cmath.exp(1j * lean)

    def collar(rank):
        side = (-1) ** rank
        junction = foot + up * (internode * (rank + 1) + 5j * side)
        points = junction, junction + REACH * up * cmath.exp(0.6j * side), junction + REACH * up
        return Collar(*((z.real, z.imag) for z in points), confidence=0.9)

    return [collar(rank) for rank in range(leaves)]


@pytest.mark.parametrize("seed", range(20))
def test_each_collar_gets_its_own_stem_and_its_rank_on_it(seed):
    rng = np.random.default_rng(seed)
    lean = rng.uniform(-0.4, 0.4)
    plants = [plant(200 * n + 900j, rng.integers(1, 12), lean) for n in range(3)]
    truths = [(n, rank, x) for n, each in enumerate(plants) for rank, x in enumerate(each, 1)]
    owners, ranks, collars = zip(*(truths[i] for i in rng.permutation(len(truths))), strict=True)
    found = numbered(collars)
    assert [x.junction for x in found] == [x.junction for x in collars]
    assert tuple(x.leaf_number for x in found) == ranks
    assert found[0].stem_number == 1
    assert len({(n, x.stem_number) for n, x in zip(owners, found, strict=True)}) == 3
    assert {x.stem_number for x in found} == {1, 2, 3}


def test_a_hidden_collar_keeps_its_number():
    collars = plant(900j, 7)
    del collars[3]
    assert [x.leaf_number for x in numbered(collars)] == [1, 2, 3, 5, 6, 7]


def test_a_foot_belongs_to_the_stem_above_it():
    lowest = plant(900j, 1)[0]
    assert counts_from_foot(lowest, [(0, 900)], []) is True
    assert counts_from_foot(lowest, [(200, 900), (0, 600), (0, 1900)], []) is False


def test_a_leaf_at_the_foot_makes_the_numbers_unsure():
    heaped, lowest = plant(950j, 2)
    assert counts_from_foot(lowest, [(0, 900)], [heaped]) is None
    assert counts_from_foot(heaped, [(0, 900)], []) is None


def test_the_search_follows_a_stem_from_the_one_collar_that_it_first_sees():
    collars, whole, looks = plant(700 + 1500j, 14), Window(700 + 800j, 800), []

    def look(window):
        looks.append(window)
        is_sharp = SMALLEST * abs(window.axis) < REACH
        seen = [x for x in collars if window.holds(x.junction)] if is_sharp else collars[6:7]
        return Seen([Sighting(x, 1.0, window) for x in seen], [])

    found = [x.collar for x in search(look, [whole], whole).sightings]
    assert all(sum(same(x, y) for y in found) == 1 for x in collars)
    assert len(looks) <= 7


def test_a_large_collar_takes_one_look():
    whole, looks = Window(50 + 50j, 50), []

    def look(window):
        looks.append(window)
        return Seen([Sighting(plant(50 + 120j, 1)[0], 1.0, window)], [])

    assert len(search(look, [whole], whole).sightings) == 1
    assert looks == [whole]


@pytest.mark.parametrize("shape", [(1600, 1200), (900, 1600), (1600, 500)])
def test_quarters_cover_a_large_photo(shape):
    quarters = Pyramid(np.full((*shape, 3), 99, np.uint8)).quarters(224)
    spots = np.random.default_rng(0).random((200, 2)) * shape[::-1]
    assert all(any(x.holds(spot) for x in quarters) for spot in spots)
    assert all(math.isclose(abs(x.axis), 448) for x in quarters)
