"""Selection, merging and resuming, with planted results."""

import json
import os
import shutil
from collections import Counter
from datetime import date

import duckdb
import mock_gbif
import mock_inat
import polars as pl
import pyarrow.dataset
import pytest
from outputs import REJECTED, by_id, measured, rows
from photos import folder_of, sample_files
from servers import serve

from anglecam_scale import api
from anglecam_scale.errors import UsageError
from anglecam_scale.locations import SAMPLE
from anglecam_scale.sources.photo_urls import BUCKET_URL
from anglecam_scale.storage.lease import sole_writer
from anglecam_scale.storage.store import Store

pytestmark = pytest.mark.usefixtures("planted")
TAXA = """taxon_id|ancestry|rank_level|rank|name|active
47126|48460|70|kingdom|Plantae|true
1|48460/47126|20|genus|Quercus|true
2|48460/47126/1|10|species|Quercus robur|true
3|48460/47126|20|genus|Acer|true
4|48460/47126/3|10|species|Acer rubrum|true"""
OAK, MAPLE = 2, 4


def sweep(source, out, **options):
    return api.sweep(source, out, **{"model": "bundled", **options})


def open_data(folder, photos):
    """`photos` are (photo id, observation, taxon), perhaps with more fields."""
    usual = ("48|8|5", "research", "2024-06-01", "CC-BY")
    full = [(*photo, *usual[len(photo) - 3 :]) for photo in photos]
    tables = {
        "taxa": [TAXA],
        "observers": ["observer_id|login|name", "1|ada|"],
        "photos": ["photo_id|observation_uuid|observer_id|extension|license"]
        + [f"{p[0]}|{p[1]}|1|jpg|{p[6]}" for p in full],
        "observations": [
            "observation_uuid|taxon_id|latitude|longitude|positional_accuracy|quality_grade|observed_on",
            *dict.fromkeys("|".join(map(str, p[1:6])) for p in full),
        ],
    }
    folder.mkdir(exist_ok=True)
    for name, lines in tables.items():
        (folder / f"{name}.csv").write_text("\n".join([*lines, ""]).replace("|", "\t"))
    return folder


def manifest(file, *lines):
    file.write_text("\n".join(lines) + "\n")
    return file


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out [1] 'a=b'"


def test_a_photo_in_two_observations_has_one_row(data, out):
    sweep(data / "services/inat_open_data/2022_joinable", out, include_cultivated=True)
    ids = [row["photo_id"] for row in rows(out)]
    assert len(ids) == len(set(ids)) == 13


def test_a_photo_of_two_plants_has_no_species_even_under_a_taxon(tmp_path, out):
    source = open_data(tmp_path / "data", [(1, "a", OAK), (1, "b", MAPLE), (2, "a", OAK)])
    sweep(source, out, taxon="quercus")
    assert by_id(out, "species") == {"1": None, "2": "Quercus robur"}


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({}, "1 2 3 5 6"),
        ({"taxon": "Acer"}, "2"),
        ({"include_cultivated": True}, "1 2 3 4 5 6"),
        ({"quality_grade": "needs_id"}, "3"),
        ({"licence": "cc0"}, "3"),
        ({"bbox": "0,40,10,50"}, "1 2 3"),
        ({"bbox": "170,-50,-170,0"}, "5"),
        ({"since": "2024-06-01"}, "1 2"),
        ({"until": date(2020, 1, 1)}, "3 5"),
    ],
)
def test_selection(tmp_path, out, selection, expected):
    photos = [
        (1, "a", OAK),
        (2, "b", MAPLE),
        (3, "c", OAK, "48|8|5", "needs_id", "2020-01-01", "CC0"),
        (4, "d", OAK, "48|8|5", "casual"),
        (5, "e", OAK, "-38|176|5", "research", "2019-01-01"),
        (6, "f", OAK, "||", "research", ""),
    ]
    sweep(open_data(tmp_path / "data", photos), out, **selection)
    assert sorted(by_id(out, "status")) == expected.split()


def test_a_limit_is_a_seeded_sample_that_a_larger_one_extends(tmp_path, out, planted):
    source = open_data(tmp_path / "data", [(n, f"o{n}", OAK) for n in range(1000, 1500)])
    sweep(source, out, limit=20)
    first = planted.drain()
    assert len(first) == 20
    assert int(first[-1]) - int(first[0]) > 300
    sweep(source, out, limit=50)
    assert (len(planted.drain()), len(rows(out))) == (30, 50)
    sweep(source, tmp_path / "again", limit=20)
    assert planted.drain() == first
    sweep(source, tmp_path / "other", limit=20, seed=1)
    assert planted.drain() != first


def test_a_newer_snapshot_costs_only_its_new_photos(tmp_path, out, planted):
    may = open_data(tmp_path / "may", [(n, f"o{n}", OAK) for n in (1, 2, 3, 4)])
    june = [(1, "o1", OAK), (2, "o2", MAPLE), (3, "o3", OAK), (5, "o5", OAK), (6, "o6", MAPLE)]
    planted.result = lambda photo_id: measured(10.0 * int(photo_id))
    sweep(may, out, taxon="Quercus")
    planted.drain()
    summary = sweep(open_data(tmp_path / "june", june), out, taxon="Quercus")

    assert planted.drain() == ["5"]
    assert summary.status.photos == summary.status.measured == 4
    assert by_id(out, "dropped", "photo_rows") == {n: n == "4" for n in "12345"}
    assert rows(out, "SELECT species, mean_angle_deg FROM by_species") == [
        {"species": "Acer rubrum", "mean_angle_deg": 20},
        {"species": "Quercus robur", "mean_angle_deg": 30},
    ]
    sweep(may, out, taxon="Quercus")
    assert planted.drain() == []
    assert by_id(out, "mean_angle_deg")["4"] == 40


def test_another_extract_or_taxon_adds_and_drops_nothing(tmp_path, out):
    first = open_data(tmp_path / "a", [(1, "a", OAK), (2, "b", OAK), (3, "c", MAPLE)])
    sweep(first, out, taxon="Quercus")
    sweep(first, out, taxon="Acer")
    sweep(open_data(tmp_path / "b", [(3, "c", MAPLE), (9, "z", OAK)]), out)
    assert sorted(by_id(out, "status")) == ["1", "2", "3", "9"]


def test_a_photo_in_several_sources_is_measured_once(tmp_path, out, planted):
    images = [mock_gbif.image(f"{BUCKET_URL}/photos/{n}/original.jpg") for n in (1, 2)]
    archive = tmp_path / "download.zip"
    archive.write_bytes(mock_gbif.archive([mock_gbif.occurrence(7, media=images)]))
    sweep([open_data(tmp_path / "data", [(1, "a", OAK)]), archive], out)
    with serve(mock_inat.MockInat([mock_inat.observation(n) for n in (1, 3)])) as server:
        sweep("inat-api", out, api_url=server.url)

    assert planted.drain() == ["1", "2", "3"]
    assert by_id(out, "source") == {"1": "inat_open_data", "2": "gbif_archive", "3": "inat_api"}
    assert by_id(out, "observation_id")["2"] == "a", "both show one observation"
    assert by_id(out, "dataset_key")["1"], "GBIF's citation needs it"


def test_a_target_stops_each_group(tmp_path, out, planted):
    photos = [(n, f"o{n // 2}", OAK) for n in range(1000)]
    photos += [(n, f"o{n}", OAK, "48|8|5", "research", "2024-01-01") for n in range(1000, 1400)]
    source = open_data(tmp_path / "data", [*photos, (2000, "rare", MAPLE)])
    planted.result = lambda photo_id: measured() if int(photo_id) % 5 == 0 else REJECTED
    sweep(source, out, target=10)

    counts = [row["n_observations"] for row in rows(out, "FROM by_species_biome_season")]
    assert counts[0] == 1
    assert len(counts) == 3
    assert all(10 <= count <= 16 for count in counts[1:]), counts
    assert len(planted.drain()) < 200
    sweep(source, out, target=10)
    assert planted.drain() == []


def test_an_outage_does_not_make_a_target_fetch_everything(tmp_path, out, planted):
    source = open_data(tmp_path / "data", [(n, f"o{n}", OAK) for n in range(300)])
    planted.result = lambda _: {"status": "failed", "reason": "timeout"}
    assert sweep(source, out, target=5).status.left == 5
    planted.result = lambda _: measured()
    assert sweep(source, out, target=5).status.measured == 5


def test_a_rerun_retries_passing_failures_and_on_request_lasting_ones(tmp_path, out, planted):
    source = open_data(tmp_path / "data", [(n, f"o{n}", OAK) for n in (1, 2, 3)])
    reasons = {"1": "timeout", "2": "not_found", "3": "blocked_address"}
    planted.result = lambda photo_id: {"status": "failed", "reason": reasons[photo_id]}
    assert sweep(source, out).status.left == api.status(out).left == 1
    planted.drain()
    planted.result = lambda _: measured()
    for options, expected in [
        ({}, "1"),
        ({"allow_private_hosts": True}, "3"),
        ({"retry_failed": True}, "2"),
    ]:
        assert sweep(source, out, **options).status.left == 0
        assert planted.drain() == [expected]
    assert Counter(row["status"] for row in rows(out)) == {"measured": 3}


def test_an_interrupted_run_keeps_what_it_had(tmp_path, out, planted):
    source = open_data(tmp_path / "data", [(n, f"o{n}", OAK) for n in range(300)])

    def interrupted(_):
        if len(planted.seen) > 192:
            raise KeyboardInterrupt
        return measured()

    planted.result = interrupted
    with pytest.raises(KeyboardInterrupt):
        sweep(source, out)
    assert (api.status(out).measured, api.status(out).left) == (192, 108)
    planted.result, planted.seen = lambda _: measured(), []
    sweep(source, out)
    assert (len(planted.seen), len(by_id(out, "status")), len(rows(out))) == (108, 300, 300)


def test_results_are_called_provisional_until_the_sweep_ends(tmp_path, out, planted, warnings):
    def interrupted(_):
        raise KeyboardInterrupt

    planted.result = interrupted
    with pytest.raises(KeyboardInterrupt):
        sweep(source := folder_of(tmp_path / "a", 2), out)
    rows(out)
    assert "provisional" in warnings.pop()
    planted.result = lambda _: measured()
    sweep(source, out)
    assert len(rows(out)) == 2 and not warnings


def test_files_of_one_name_in_two_folders_stay_apart(tmp_path, out, planted):
    first, second = folder_of(tmp_path / "a", 2), folder_of(tmp_path / "b", 2)
    for folder in (first, second, second, first):
        sweep(folder, out)
    assert len(planted.drain()) == 4
    assert sorted(by_id(out, "uri").values()) == sorted(map(str, tmp_path.glob("[ab]/*.jpg")))


def test_a_moved_folder_is_not_measured_again_but_a_changed_file_is(tmp_path, out, planted):
    sweep(folder_of(tmp_path / "a", 3), out)
    planted.drain()
    moved = (tmp_path / "a").rename(tmp_path / "b")
    sweep(moved, out)
    assert planted.drain() == []
    shutil.copy(sample_files()[5], moved / "0001.jpg")
    planted.result = lambda _: measured(70.0)
    sweep(moved, out)
    assert by_id(out, "mean_angle_deg") == {"0000.jpg": 45, "0001.jpg": 70, "0002.jpg": 45}
    assert set(by_id(out, "uri").values()) == set(map(str, moved.iterdir()))


def test_a_corrected_manifest_renames_without_measuring(tmp_path, out, planted):
    folder = folder_of(tmp_path / "photos", 2)
    sweep(folder, out)
    header = 'filename,species,"plot ""x""",status'
    sweep(manifest(folder / "a.csv", header, "0000.jpg,Acer,007,dry", "0001.jpg,Acer,8,"), out)
    (folder / "0001.jpg").unlink()
    sweep(manifest(folder / "a.csv", header, "0000.jpg,Abies,007,wet", "0001.jpg,Acer,8,"), out)

    assert len(planted.drain()) == 2
    assert api.query(
        out, 'SELECT species, "plot ""x""", user_status, status FROM photos ORDER BY photo_id'
    ).fetchall() == [("Abies", "007", "wet", "measured"), ("Acer", "8", None, "measured")]


def test_exif_fills_only_what_the_catalogue_lacks(tmp_path, out, planted):
    exif = {"exif_observed_on": date(2020, 1, 5), "exif_latitude": -34.0, "exif_longitude": 19.0}
    planted.result = lambda _: measured() | exif
    header = "url,species,latitude,longitude,observed_on"
    for species in ("Acer", "Abies"):  # the second rewrites the file from the first
        lines = f"http://a.test/1,{species},48,8,2024-04-01", f"http://a.test/2,{species},,,"
        sweep(manifest(tmp_path / "a.csv", header, *lines), out)
        sql = "SELECT latitude, season, biome, date_from_exif FROM photos ORDER BY uri"
        assert api.query(out, sql).fetchall() == [
            (48, "spring", "temperate oceanic", False),
            (-34, "summer", "mediterranean", True),
        ]


def test_plain_readers_open_the_table_even_with_no_rows(tmp_path, planted):
    def readers():
        pattern = f"{tmp_path}/out/photos/**/*.parquet"
        frames = duckdb.sql(f"FROM '{pattern}'").pl(), pl.read_parquet(pattern)
        table = pyarrow.dataset.dataset(tmp_path / "out/photos").to_table()
        assert all(frame.columns == table.column_names for frame in frames)
        return {len(frames[0]), len(frames[1]), len(table)}

    planted.result = lambda _: 1 / 0
    with pytest.raises(ZeroDivisionError):
        sweep(None, tmp_path / "out")
    assert readers() == {0}
    assert rows(tmp_path / "out", "FROM by_biome") == []
    planted.result = lambda _: measured()
    sweep(None, tmp_path / "out")
    assert readers() == {len(sample_files())}


@pytest.mark.parametrize("other", [{"exact": True}, {"keep_all": True}, {"fetch_size": "medium"}])
def test_other_settings_are_refused(out, other):
    sweep(None, out)
    with pytest.raises(UsageError, match=f"other settings: --{next(iter(other))[:4]}"):
        sweep(None, out, **other)


def test_another_model_is_refused_but_a_renamed_one_is_not(out, checkpoint, tmp_path):
    sweep(None, out, model=checkpoint)
    os.link(checkpoint, tmp_path / "renamed.pth")
    assert sweep(None, out, model=tmp_path / "renamed.pth").processed == 0
    with pytest.raises(UsageError, match=r"--model random-head@\w+, not --model bundled@"):
        sweep(None, out)


def test_wrong_calls_name_their_cause(tmp_path, out):
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").touch()
    (tmp_path / "theirs/photos").mkdir(parents=True)
    (tmp_path / "theirs/photos/a.parquet").touch()
    for source, folder, options, cause in [
        (tmp_path / "empty", out, {}, "no photos"),
        (None, tmp_path / "file" / "out", {}, "Cannot write"),
        (None, tmp_path / "theirs", {}, "no sweep.json"),
        (None, None, {}, "--out"),
        (None, out, {"taxon": "Rendera planna"}, "Did you mean Rendera plana"),
        (None, out, {"since": "2999-01-01"}, "(?s)No photo.*earlier dates"),
        (None, out, {"country": "DE"}, "no information.*--country"),
        (None, out, {"limt": 3}, "Did you mean limit"),
        (None, out, {"limit": 0}, "limit cannot be 0"),
    ]:
        with pytest.raises(UsageError, match=cause):
            sweep(source, folder, **options)
    with sole_writer(Store(str(out))), pytest.raises(UsageError, match="being written"):
        sweep(None, out)
    assert sweep(None, out, exact=True).status.left == 0, "none of them spoilt the output"


def test_a_newer_format_is_refused(out):
    sweep(None, out)
    (out / "sweep.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UsageError, match="Upgrade"):
        api.connect(out)


def test_a_dry_run_counts_what_is_left_and_writes_nothing(out, planted):
    photos = len(sample_files())
    estimate = api.sweep(SAMPLE, out, dry_run=True)
    assert estimate.photos == sum(group.photos for group in estimate.groups) == photos
    assert estimate.bytes > 0 < estimate.seconds
    assert any("leafless" in name for name in estimate.listings[0].unapplied)
    assert not out.exists()
    assert planted.seen == []

    sweep(None, out, limit=10)
    estimate = api.sweep(SAMPLE, out, dry_run=True)
    assert (estimate.photos, estimate.already_done) == (photos - 10, 10)


def test_no_file_of_an_output_holds_a_sources_signature(tmp_path, planted):
    with serve(lambda _: b"url\nhttps://example.org/a.jpg\n") as server:
        source = f"{server.url}/list.csv?signature=hunter2"
        api.sweep(source, tmp_path, model="bundled", allow_private_hosts=True)
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert {"catalogue.parquet", "views.sql"} <= {file.name for file in files}
    assert not [file for file in files if b"hunter2" in file.read_bytes()]
