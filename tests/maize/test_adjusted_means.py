"""The SQL of schemas/adjusted_means.sql, against NumPy's least squares and simulated truth."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from result_folders import result_folder
from scipy import stats

from anglecam_scale import api
from anglecam_scale.results.output import MAIZE


def plot_day(genotype, replicate, angle, day=1, block=None, **others):
    return {
        "genotype": str(genotype),
        "plot": f"{genotype}-{replicate}",
        "replicate": str(replicate),
        "block": None if block is None else str(block),
        "observed_on": date(2026, 7, day),
        "angle_from_stem_deg": angle,
        "angle_from_horizontal_deg": 90 - angle,
    } | others


def means_of(folder, photos):
    return api.query(result_folder(folder, photos, MAIZE), "FROM maize_genotypes").pl()


def simulated(rng, genotypes, block_size, days_a_plot, lost=0.1, **labels):
    """Three replicates of incomplete blocks over three days. Also each genotype's true mean."""
    truth, days, photos = rng.normal(45, 4, genotypes), rng.normal(0, 5, 3), []
    blocks = rng.normal(0, 3, (3, genotypes // block_size)) + rng.normal(0, 4, (3, 1))
    for replicate in range(3):
        for place, genotype in enumerate(rng.permutation(genotypes)):
            block = place // block_size
            plot = truth[genotype] + blocks[replicate, block] - blocks.mean() + rng.normal(0, 3)
            for day in rng.choice(3, rng.choice(days_a_plot), replace=False):
                angle = plot + days[day] - days.mean() + rng.normal(0, 1)
                if rng.random() > lost:
                    photos.append(plot_day(genotype, replicate, angle, day + 1, block, **labels))
    return photos, truth


def least_squares(photos):
    """Means, their covariance and the residual degrees of freedom, by the textbook."""
    rows = pl.DataFrame(photos).with_columns(
        block=pl.concat_str("replicate", "block", separator="/"), weight=1 / pl.len().over("plot")
    )
    factors = [
        np.unique(rows[x], return_inverse=True)[1] for x in ("genotype", "block", "observed_on")
    ]
    genotypes, blocks, days = (np.eye(codes.max() + 1)[codes] for codes in factors)
    design, weight = np.hstack([genotypes, blocks, days]), rows["weight"].to_numpy()
    angles, count = rows["angle_from_stem_deg"].to_numpy(), genotypes.shape[1]
    inverse = np.linalg.pinv(design.T * weight @ design, hermitian=True, rcond=1e-10)
    effects = inverse @ (design.T * weight) @ angles
    by_block = weight * (blocks @ (1 / (weight @ blocks)))
    standard = by_block @ design[:, count:] / by_block.sum()
    wanted = np.hstack([np.eye(count), np.tile(standard, (count, 1))])
    by_plot = (np.unique(rows["plot"])[:, None] == rows["plot"].to_numpy()) * weight
    df = len(by_plot) - np.trace(by_plot @ design @ inverse @ (by_plot @ design).T)
    variance = np.sum((by_plot @ (angles - design @ effects)) ** 2) / df
    return wanted @ effects, variance * wanted @ inverse @ wanted.T, df


@pytest.mark.parametrize("days_a_plot", [[1], [1, 2, 3]])
def test_an_unbalanced_trial_matches_least_squares(tmp_path, days_a_plot):
    photos, _ = simulated(np.random.default_rng(0), 30, 6, days_a_plot)
    found, (means, covariance, df) = means_of(tmp_path, photos), least_squares(photos)
    errors = np.sqrt(np.diag(covariance))
    assert found["angle_from_stem_deg"].to_numpy() == pytest.approx(means)
    assert found["angle_from_horizontal_deg"].to_numpy() == pytest.approx(90 - means)
    assert found["se_from_stem_deg"].to_numpy() == pytest.approx(errors)
    margins = found["high_from_stem_deg"].to_numpy() - means
    assert margins == pytest.approx(stats.t.ppf(0.975, df) * errors, rel=1e-3)
    centred = np.trace((np.eye(30) - 1 / 30) @ covariance) / 29
    [heritability] = set(found["heritability_from_stem"].round(9))
    assert heritability == pytest.approx(1 - centred / means.var(ddof=1))


def test_intervals_cover_the_truth_and_the_heritability_is_the_means_reliability(tmp_path):
    rng, photos, truths = np.random.default_rng(1), [], []
    for trial in range(60):
        own, truth = simulated(rng, 40, 8, [2, 3], trial=str(trial))
        photos += own
        truths += [(str(trial), str(genotype), mean) for genotype, mean in enumerate(truth)]
    known = pl.DataFrame(truths, ["trial", "genotype", "truth"], orient="row")
    found = means_of(tmp_path, photos).join(known, on=["trial", "genotype"])
    covered = found.select(pl.col("truth").is_between("low_from_stem_deg", "high_from_stem_deg"))
    assert len(found) == 2400 and 0.935 < covered["truth"].mean() < 0.965
    trials = found.group_by("trial").agg(
        estimate=pl.col("heritability_from_stem").first(),
        reliability=pl.corr("truth", "angle_from_stem_deg") ** 2,
    )
    assert trials["estimate"].mean() == pytest.approx(trials["reliability"].mean(), abs=0.02)


def test_five_hundred_genotypes_in_150_blocks(tmp_path):
    photos, _ = simulated(np.random.default_rng(2), 500, 10, [1], lost=0.03)
    found = means_of(tmp_path, photos)["angle_from_stem_deg"].to_numpy()
    assert found == pytest.approx(least_squares(photos)[0])


def test_awkward_designs_give_nulls_and_say_why(tmp_path):
    angles = {"a": (30, 34), "b": (40, 42), "c": (50, 56)}
    whole = [plot_day(g, r, pair[r]) for g, pair in angles.items() for r in (0, 1)]
    late = {"observed_on": date(2026, 7, 9)}
    designs = {
        "balanced": whole,
        "again": whole + [x | late for x in whole],
        "no blocks": [x | {"replicate": None} for x in whole],
        "a replicate a day": [x | late if x["replicate"] == "1" else x for x in whole],
        "one replicate": whole[::2] + [x | late for x in whole[::2]],
        "a day of its own": whole[:4] + [x | late for x in whole[4:]],
        "a block of its own": whole[:4] + [x | {"block": "9"} for x in whole[4:]],
        "all apart": [x | {"block": x["genotype"]} for x in whole],
        "unnamed": [x | {"genotype": None} for x in whole],
        "too many": [plot_day("a", r, 30) for r in range(600)],
    }
    photos = [x | {"trial": name} for name, design in designs.items() for x in design]
    found = {k: x for (k,), x in means_of(tmp_path, photos).group_by("trial", maintain_order=True)}

    def column(name, column="angle_from_stem_deg"):
        return pytest.approx(found[name][column].to_list())

    for name in ("balanced", "again", "a replicate a day"):  # the error's mean square is 2
        assert column(name) == [32, 41, 53] and column(name, "n_plots") == [2, 2, 2]
        assert column(name, "se_from_stem_deg") == [1, 1, 1]
        assert column(name, "heritability_from_stem") == [1 - 2 / 222] * 3
    assert column("no blocks", "se_from_stem_deg") == [(28 / 3 / 2) ** 0.5] * 3
    assert column("one replicate") == [30, 40, 50]
    assert set(
        found["one replicate"]["low_from_stem_deg", "heritability_from_stem", "caveat"].rows()
    ) == {(None, None, "unreplicated")}
    for name in ("a day of its own", "a block of its own"):
        assert column(name) == [32, 41, None] and column(name, "plain_from_stem_deg") == [
            32,
            41,
            53,
        ]
        assert column(name, "caveat") == [None, None, "confounded"]
    assert column("all apart") == [None] * 3
    assert column("unnamed", "caveat") == ["no_genotype"]
    assert column("too many", "caveat") == ["too_many_blocks"]
