import io
import json
import shutil
import zipfile

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pyogrio
import pytest
import rasterio
import shapely
from command_line import run
from outputs import by_id
from pyproj import Geod, Transformer
from s3_server import s3  # noqa: F401
from servers import Reply, in_turn, serve

from anglecam_scale import api
from anglecam_scale.biomes.map_files import MapFile
from anglecam_scale.errors import UnavailableError, UsageError
from anglecam_scale.storage.lease import sole_writer
from anglecam_scale.storage.store import Store

ODD = '=Wald "ö" <b>'
# The maps cover 8 to 10° E and 48 to 49° N, with a border at 9° E.
PLACES = {
    "west": (48.5, 8.5, 5),
    "east": (48.5, 9.5, None),
    "near": (48.5, 10.3, 5),  # 22 km out, on land
    "far": (48.5, 10.4, 5),  # 29 km out
    "vague": (48.5, 8.5, 29_000),
    "nowhere": (None, None, None),
}
EXPECTED = dict.fromkeys(PLACES) | {"west": ODD, "east": "heath"}
HALVES = [shapely.box(8, 48, 9, 49), shapely.box(9, 48, 10, 49)]


def sweep(tmp_path, out, places=PLACES):
    columns = ["url", "place", "latitude", "longitude", "coordinate_uncertainty_m"]
    rows = [(f"https://photos.example/{name}.jpg", name, *at) for name, at in places.items()]
    pl.DataFrame(rows, columns, orient="row").write_parquet(tmp_path / "list.parquet")
    api.sweep(tmp_path / "list.parquet", out, model="bundled")
    return out


@pytest.fixture
def out(tmp_path, planted):
    return sweep(tmp_path, tmp_path / "out")


def biomes(out):
    return dict(api.query(out, "SELECT place, biome FROM photos").fetchall())


def polygons(file, shapes=HALVES, crs="EPSG:4326", **fields):
    fields = fields or {"biome": [ODD, "heath"]}
    values = [np.array(column, object) for column in fields.values()]
    wkb = shapely.to_wkb(shapes)
    pyogrio.raw.write(file, wkb, values, list(fields), crs=crs, geometry_type="Unknown")
    return file


def from_origin(west, north, width, height):
    return rasterio.Affine(width, 0, west, 0, -height, north)


def raster(file, cells, transform, crs="EPSG:4326", nodata=None):
    cells = np.asarray(cells).reshape(-1, *np.shape(cells)[-2:])
    count, height, width = cells.shape
    with rasterio.open(
        file, "w", "GTiff", width, height, count, crs, transform, cells.dtype, nodata
    ) as opened:
        opened.write(cells)
    return file


def looked_up(file, *points, coast_km=25, **options):
    return MapFile(file, **options).read().biomes(*np.array(points, float).T, coast_km)


def test_only_the_biome_changes_and_koppen_brings_it_back(out, tmp_path, planted, capsys):
    (out / "maize").mkdir()
    shard = shutil.copy(next((out / "photos").glob("shard*")), out / "maize")
    files = [*(out / "photos").iterdir(), shard]
    before = [pq.read_table(file) for file in files]
    planted.drain()
    status, printed, _ = run(capsys, "biomes", out, "--map", polygons(tmp_path / "zones.gpkg"))
    assert status == 0 and "outside the map" in printed and "zones@" in printed
    assert set(pq.read_table(shard)["biome"].to_pylist()) == {ODD, "heath", None}
    for file, table in zip(files, before, strict=True):
        now, changed = pq.read_table(file), ["biome", "biome_scheme"]
        assert now.schema.equals(table.schema, check_metadata=True)
        assert now.drop_columns(changed).equals(table.drop_columns(changed))
    shutil.move(out / "maize", tmp_path)
    assert biomes(out) == EXPECTED
    assert api.relabel_biomes(out, tmp_path / "zones.gpkg").rewritten_files == 0
    api.relabel_biomes(out, "koppen")
    assert [pq.read_table(file) for file in files[:-1]] == before[:-1]
    assert not list(out.glob("*.npz"))
    sweep(tmp_path, out)
    assert not planted.drain()


def test_a_later_sweep_uses_the_map_after_the_folder_moved(out, tmp_path):
    api.relabel_biomes(out, polygons(tmp_path / "zones.geojson"))
    (tmp_path / "zones.geojson").unlink()
    moved = out.rename(tmp_path / "moved")
    sweep(tmp_path, moved, PLACES | {"new": (48.2, 9.9, 5)})
    assert biomes(moved) == EXPECTED | {"new": "heath"}
    assert len(set(by_id(moved, "biome_scheme").values())) == 1
    next(moved.glob("*.npz")).write_bytes(b"PK")
    with pytest.raises(UsageError, match=r"missing or damaged.\n.*--map zones.geojson"):
        sweep(tmp_path, moved)


def test_only_a_real_coast_lends_its_biome_unless_a_distance_is_given(tmp_path, planted):
    # A study area on the coast of the Landes, with a point 11 km beyond either side of it.
    file = polygons(tmp_path / "area.gpkg", [shapely.box(-1.25, 44, -1, 44.4)], biome=["dunes"])
    places = {"offshore": (44.3, -1.39, 5), "inland": (44.3, -0.86, 5)}
    out = sweep(tmp_path, tmp_path / "out", places)
    api.relabel_biomes(out, file)
    sweep(tmp_path, out, places | {"later": (44.2, -0.86, 5)})
    assert biomes(out) == {"offshore": "dunes", "inland": None, "later": None}
    api.relabel_biomes(out, file, coast_km=25)
    assert set(biomes(out).values()) == {"dunes"}
    world = [shapely.box(-170, -60, -1, 80)]  # whose every edge is a shore
    api.relabel_biomes(out, polygons(tmp_path / "world.gpkg", world, biome=["land"]))
    assert set(biomes(out).values()) == {"land"}


def test_a_choice_of_the_first_format_still_labels_new_photos(out, tmp_path):
    earlier = {"format_version": 1, "kind": "koppen", "scheme": "koppen-geiger", "coast_km": 25.0}
    (out / "biomes.json").write_text(json.dumps(earlier))
    sweep(tmp_path, out, PLACES | {"new": (48.0, 7.8, 5)})
    assert biomes(out)["new"] == "temperate oceanic"


def test_an_interrupted_run_is_finished_by_a_rerun(out, tmp_path, monkeypatch):
    sweep(tmp_path, out, PLACES | {"new": (48.2, 9.9, 5)})
    file, write, written = polygons(tmp_path / "zones.gpkg"), Store.write, []

    def write_one_shard(store, name, data):
        written.append(name)
        if sum("shard" in name for name in written) > 1:
            raise KeyboardInterrupt
        write(store, name, data)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "write", write_one_shard)
        api.relabel_biomes(out, file)
    assert len(set(by_id(out, "biome_scheme").values())) == 2
    with sole_writer(Store(str(out))), pytest.raises(UsageError, match="being written"):
        api.relabel_biomes(out, file)
    assert api.relabel_biomes(out, file).rewritten_files == 1
    assert biomes(out) == EXPECTED | {"new": "heath"}


def test_a_raster_with_a_legend_on_s3(tmp_path, planted, s3):  # noqa: F811
    out = sweep(tmp_path, f"{s3.url}/out")
    file = raster(tmp_path / "map.tif", np.int16([[-3, 700, 0]]), from_origin(8, 49, 1, 1))
    (tmp_path / "legend.csv").write_text('Zones\nValue;Name\n-3;"=Wald ""ö"" <b>"\n700.0;heath\n')
    done = api.relabel_biomes(out, file, legend=tmp_path / "legend.csv")
    assert done.warnings == ["Values that the legend does not name count as sea: 0."]
    assert (done.unplaced, done.vague, done.off_the_map) == (1, 1, 2)
    sweep(tmp_path, out, PLACES | {"new": (48.2, 9.9, 5)})
    assert biomes(out) == EXPECTED | {"new": "heath"}


def test_resolve_is_downloaded_once(out, tmp_path, monkeypatch):
    polygons(tmp_path / "Ecoregions2017.shp", BIOME_NAME=["Tundra", "N/A"], ECO_NAME=["é", "b"])
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
        for part in tmp_path.glob("Ecoregions2017.*"):
            zipped.write(part, part.name)
    monkeypatch.setenv("ANGLECAM_CACHE", str(tmp_path / "cache"))
    with serve(in_turn(Reply(status=404), b"<html>Log in", archive.getvalue())) as server:
        monkeypatch.setenv("ANGLECAM_RESOLVE_URL", f"{server.url}/Ecoregions2017.zip")
        for cause in ("404", "not a zip"):
            with pytest.raises(UnavailableError, match=cause):
                api.relabel_biomes(out, "resolve")
        assert set(by_id(out, "biome_scheme").values()) == {"koppen-geiger"}
        assert api.relabel_biomes(out, "resolve", field="eco_name").biomes == {"é": 1, "b": 2}
        assert api.relabel_biomes(out, "resolve").biomes == {"Tundra": 1, "Rock and Ice": 2}
        assert len(server.requests) == 3
    assert set(by_id(out, "biome_scheme").values()) == {"resolve-2017"}


def test_projected_maps_and_points_beyond_their_projection(tmp_path):
    x, y = Transformer.from_crs(4326, 32632, always_xy=True).transform(9, 48.5)
    cells, corner = np.float32([[1, 2], [np.nan, 2]]), from_origin(x - 1e4, y + 1e4, 1e4, 1e4)
    file = raster(tmp_path / "utm.tif", cells, corner, "EPSG:32632")
    points = (48.55, 8.95), (48.55, 9.05), (48.49, 8.9), (0, 99), (-48.5, -171), (np.nan, 9)
    assert looked_up(file, *points) == ["1", "2", "1", None, None, None]
    assert looked_up(file, *points[:3], coast_km=0) == ["1", "2", None]
    disc = [shapely.Point(x, y).buffer(1e4)]
    file = polygons(tmp_path / "utm.gpkg", disc, "EPSG:32632", zone=["a"])
    assert looked_up(file, *points) == ["a", "a", "a", None, None, None]


@pytest.mark.parametrize("latitude", [0, 75])
def test_the_coast_is_25_km_wide_at_any_latitude_and_across_the_date_line(tmp_path, latitude):
    island = [shapely.box(179, latitude - 1, 180, latitude + 1)]
    grid = np.zeros((300, 1), np.uint8)  # the island straddles two of the strips that are scanned
    grid[236:276] = 7
    files = (
        polygons(tmp_path / "isle.gpkg", island, zone=["7"]),
        raster(tmp_path / "isle.tif", grid, from_origin(179, latitude + 12.8, 1, 0.05), nodata=0),
    )
    shores = (180, latitude, 90), (179, latitude, 270), (179.5, latitude + 1, 0)
    points = [
        Geod(ellps="WGS84").fwd(*shore, metres)[1::-1]
        for shore in (*shores, (179.5, latitude - 1, 180))
        for metres in (24_500, 25_500)
    ]
    for file in files:
        assert looked_up(file, *points) == ["7", None] * 4


def test_enclaves_holes_and_longitudes_past_180(tmp_path, warnings):
    ring = shapely.box(200, 0, 210, 10).difference(shapely.box(201, 1, 204, 4))
    shapes = [shapely.MultiPolygon([ring]), shapely.box(206, 6, 207, 7), None, HALVES[0]]
    file = polygons(tmp_path / "a.gpkg", shapes, zone=["low", "peak", "void", None])
    points = (5, -155), (6.5, -153.5), (2.5, -157.5), (48.5, 8.5)
    assert looked_up(file, *points) == ["low", "peak", None, None]
    assert "no area or no biome are left out: 2" in warnings[0]


def test_a_real_raster_with_its_legend(data, tmp_path):
    folder, legend = data / "services" / "biomes", tmp_path / "legend.csv"
    file, latin = folder / "resolve2017_ecoregions_1deg.tif", "resolve2017_ecoregions_legend.csv"
    with pytest.raises(UsageError, match="Save it as CSV UTF-8"):
        looked_up(file, (0, 0), legend=folder / latin)
    legend.write_text((folder / latin).read_text("latin-1"), "utf-8")
    found = looked_up(file, (62, 100), (23, 10), (30, -40), legend=legend)
    assert found == ["Boreal Forests/Taiga", "Deserts & Xeric Shrublands", None]


def test_bad_maps_are_refused_before_anything_changes(out, tmp_path):
    place, one = from_origin(8, 49, 1, 1), np.uint8([[1]])
    (tmp_path / "text.tif").write_text("not a map")
    (tmp_path / "twice.csv").write_text("value,name\n1,a\n1,b\n")
    (tmp_path / "words.csv").write_text("value,name\n1,a\none,b\n")
    good = raster(tmp_path / "good.tif", one, place)
    two_fields = polygons(tmp_path / "two.gpkg", a=["x", "y"], b=["x", "y"])
    metres = polygons(tmp_path / "m.geojson", [shapely.box(0, 0, 5e5, 5e6)], zone=["a"])
    for file, options, message in [
        (tmp_path / "gone.tif", {}, "There is no map"),
        (tmp_path / "text.tif", {}, "Cannot read"),
        (raster(tmp_path / "rgb.tif", [one] * 3, place), {}, "3 bands"),
        (raster(tmp_path / "rain.tif", one * 0.5, place), {}, "not classes"),
        (raster(tmp_path / "bare.tif", one, place, None), {}, "--crs"),
        (raster(tmp_path / "blank.tif", one, place, nodata=1), {}, "no values"),
        (good, {"legend": tmp_path / "twice.csv"}, "both 'a' and 'b'"),
        (good, {"legend": tmp_path / "words.csv"}, "line 3: value is 'one'"),
        (good, {"coast_km": float("nan")}, "--coast-km"),
        (good, {"crs": "flat"}, "no coordinate system"),
        (two_fields, {}, "fields 'a', 'b'.\n.*--field"),
        (two_fields, {"field": "c"}, "no field 'c'"),
        (polygons(tmp_path / "dots.gpkg", shapely.centroid(HALVES)), {}, "no polygons"),
        (metres, {}, "not in degrees"),
        ("koppen", {"coast_km": 5}, "takes no --coast-km"),
    ]:
        with pytest.raises(UsageError, match=message):
            api.relabel_biomes(out, file, **options)
    assert not (out / "biomes.json").exists()
    for text, message in (("[1]", "not written by"), (json.dumps({"format_version": 3}), "newer")):
        (out / "biomes.json").write_text(text)
        with pytest.raises(UsageError, match=message):
            api.relabel_biomes(out, good)
