import csv

import duckdb
import pytest
import rasterio
from command_line import run
from result_folders import ODD, result_folder

from anglecam_scale import api
from anglecam_scale.errors import UsageError
from anglecam_scale.results.output import MAIZE
from anglecam_scale.tables.spreadsheet import spreadsheet_safe

INAT, PLANTNET = "50c9509d-22c7-4a22-a47d-8c48425ef4a7", "7a3679ef-5582-4aaa-81f0-8c2545cafc81"
COLUMNS = "species", "mean_angle_deg", "latitude", "longitude", "observation_id", "dataset_key"
PHOTOS = [
    dict(zip(COLUMNS, row, strict=True)) | {"attribution": f"@{row[4]}", "licence": "CC-BY"}
    for row in [
        (ODD, 20, 48.2, 8.2, "a", INAT),
        (ODD, 40, 48.2, 8.2, "a", INAT),
        ("Acer b", 60, 48.7, 8.7, "b", INAT),
        ("Acer b", 70, -33.5, -70.5, "c", PLANTNET),
        ("Pinus c", 10, 48.2, 8.2, "d", "our own, key"),
        ("Acer b", 50, None, None, "e", None),
    ]
] + [
    {"status": "rejected", "reason": "handled", "observation_id": "f", "dataset_key": PLANTNET},
    {"dropped": True, "mean_angle_deg": 5, "observation_id": "g", "dataset_key": PLANTNET},
]


@pytest.fixture
def out(tmp_path):
    return result_folder(tmp_path / "out", PHOTOS, snapshot="doi:10.15468/dl.abc 0f")


def test_a_setting_in_the_sql_outlasts_the_drawing_of_a_map(out, tmp_path):
    sql = "SET VARIABLE include_flagged = true; SELECT count(*) AS n FROM poolable_photos"
    api.export(out, tmp_path / "made", sql=sql, cell_deg=2)
    assert table(tmp_path / "made" / "query.csv") == [{"n": "7"}]


def table(file):
    with file.open(newline="", encoding="utf-8") as text:
        return list(csv.DictReader(text))


def test_an_edited_file_is_kept_and_an_untouched_one_replaced(out, tmp_path):
    file, edits = tmp_path / "tables" / "species.csv", []
    for number in (1, 2, 3):
        api.export(out, file, sql=f"SELECT 1 AS a, 2 AS b, 3 AS c, {number} AS d")
        if number > 1:
            edits.append(file.read_bytes() + b"my note\n")
            file.write_bytes(edits[-1])
    with api.reporting() as warnings:
        api.export(out, file, sql="SELECT 1 AS a, 2 AS b, 3 AS c, 4 AS d")
    assert table(file)[0]["d"] == "4" and "species.kept-2.csv" in warnings[0]
    assert [kept.read_bytes() for kept in sorted(file.parent.glob("*.kept-*"))] == edits


def test_formulas_become_text_and_numbers_stay_numbers():
    formulas = ["=A1", "+A1", "-1+1", "@SUM(1)", "\t=1", "\r=1", " =1", "=5", "-"]
    plain = ["-3.5", "+4", "a=b", "", None]
    answer = duckdb.connect().sql(
        """SELECT unnest(?) AS "=name", -1.5 AS a, '=x'::ENUM('=x') AS a""",
        params=[formulas + plain],
    )
    safe = spreadsheet_safe(answer)
    assert safe.columns[0] == "'=name"
    assert safe.fetchall() == [(c, -1.5, "'=x") for c in [f"'{f}" for f in formulas] + plain]


def test_the_default_export_and_its_map(out, capsys):
    status, printed, _ = run(capsys, "export", out)
    assert status == 0 and set(printed.split()) == set(map(str, (out / "export").iterdir()))
    means = {r["species"]: float(r["mean_angle_deg"]) for r in table(out / "export/by_species.csv")}
    assert means == {f"'{ODD}": 30, "Acer b": 60, "Pinus c": 10}
    with rasterio.open(out / "export" / "mean_angle.tif") as tif:
        north, south, sea = tif.sample([(8.01, 48.99), (-70.01, -33.99), (0, 0)])
        bands = dict(zip(tif.descriptions, north, strict=True))
        assert (bands["mean_angle_deg"], bands["n_observations"], bands["n_photos"]) == (45, 2, 3)
        assert south[0] == 70 and set(sea) == {tif.nodata}
        assert tif.crs == "EPSG:4326" and tuple(tif.bounds) == (-71, -34, 9, 49)
        assert (tif.tags()["model"], tif.tags()["biome_scheme"]) == ("bundled@0", "koppen-geiger")


def test_one_view_one_species_and_another_cell_size(out, tmp_path):
    for _ in ("written", "replaced"):
        [file] = api.export(out, tmp_path / "it's [1].csv", views="photos")
        [picture] = api.export(out, tmp_path / "new/pine.tif", species="Pinus c", cell_deg=0.1)
    assert [row["photo_id"] for row in table(file)] == [f"p{n}" for n in range(7)]
    with rasterio.open(picture) as tif:
        assert tif.read(1).tolist() == [[10]]
        assert tif.bounds == pytest.approx((8.2, 48.2, 8.3, 48.3))


def test_wrong_exports_are_refused_and_spoil_nothing(out, tmp_path):
    for name in ("mine.csv", "mine.tif"):
        (tmp_path / name).write_text("species,notes\n")
    for target, options, message in [
        ("mine.csv", {}, "holds something else"),
        ("mine.tif", {}, "holds something else"),
        ("mine.csv/under.csv", {}, "Cannot write"),
        ("a.csv", {"views": "photos; DROP"}, "no view .* by_species"),
        ("a.csv", {"views": ["photos", "funnel"]}, "one view"),
        ("a.xlsx", {}, "Give a .csv"),
        ("a.tif", {"cell_deg": 0}, "--cell-deg must be"),
        ("a.tif", {"cell_deg": 0.001}, "limit is 30,000,000"),
        ("a.tif", {"species": "x' OR 'a' = 'a"}, "No measured photo of"),
    ]:
        with pytest.raises(UsageError, match=message):
            api.export(out, tmp_path / target, **options)
    assert {file.name for file in tmp_path.iterdir()} == {"out", "mine.csv", "mine.tif"}
    assert (tmp_path / "mine.csv").read_text() == "species,notes\n"


def test_cite_counts_occurrences_of_measured_photos(out, capsys):
    status, printed, _ = run(capsys, "cite", out)
    assert status == 0 and "doi:10.15468/dl.abc, accessed 2026-05-04" in printed
    assert "metz/2016" in printed and "zenodo" not in printed
    assert (out / "citation/gbif_datasets.csv").read_text() == f"{INAT},2\n{PLANTNET},1\n"
    credits = table(out / "citation/credits.csv")
    assert [row["attribution"] for row in credits] == [f"'@{name}" for name in "aabcde"]
    assert api.cite(out, all_photos=True).datasets == {INAT: 2, PLANTNET: 2}


def test_credits_hold_no_login_or_signature(tmp_path):
    photo = {"mean_angle_deg": 40, "uri": "https://me:hunter2@example.org/a@2x.jpg?sig=hunter2"}
    (credit,) = table(api.cite(result_folder(tmp_path, [photo])).files[0])
    assert credit["uri"] == "https://example.org/a@2x.jpg"


def test_nothing_measured_and_maize_alone(tmp_path):
    empty = result_folder(tmp_path / "empty", PHOTOS[6:], model="anglecam-v2@0")
    assert {file.suffix for file in api.export(empty)} == {".csv"}
    citation = api.cite(empty)
    assert not citation.datasets and "zenodo" in dict(citation.references)["Weights"]
    photo = {"plot": "=1", "angle_from_stem_deg": 30, "observer": "Field team"}
    maize = result_folder(tmp_path / "maize", [photo], MAIZE, kind="folder")
    [row] = table(api.export(maize)[0])
    assert (row["plot"], float(row["angle_from_stem_deg"])) == ("'=1", 30)
    citation = api.cite(maize)
    assert citation.main_credits == {"Field team": 1}
    assert [purpose for purpose, _ in citation.references] == [
        *("Software", "Maize weights", "Maize method, unless it is a tuned detector", "Biomes")
    ]
