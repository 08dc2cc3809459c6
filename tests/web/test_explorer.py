"""The explorer in a real browser. Photos come from a host that answers only when it is let."""

import random
import re
import threading
from contextlib import ExitStack
from hashlib import sha256
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chromium import browser  # noqa: F401
from known_truth import write_rows
from photos import distinct, encoded
from playwright.sync_api import expect
from result_folders import ODD
from servers import serve

from anglecam_scale import api
from anglecam_scale.results import exclusion_file, output
from anglecam_scale.storage.store import Store
from anglecam_scale.web.explorer import snapshot, species_list
from anglecam_scale.web.explorer.choices import ListChoice, SpeciesChoice
from anglecam_scale.web.explorer.pictures import source_links
from anglecam_scale.web.explorer.routes import serving

expect.set_options(timeout=20_000)
JPEG = encoded(np.full((48, 64, 3), 90, np.uint8))
OAK = "#species=Quercus+robur"


def picture(name):
    return distinct(JPEG, name)


def photo(name, species, angle=None, **columns):
    row = {"photo_id": name, "species": species, "observation_id": name[:-1], "observer": name[:-1]}
    result = (
        {"mean_angle_deg": float(angle), "liad": [1 / 43] * 43}
        if angle
        else {"reason": "looking_down"}
    )
    place = {"biome": "boreal", "season": "summer", "sha256": sha256(picture(name)).hexdigest()}
    return row | result | place | columns


PHOTOS = [
    photo("a1", "Quercus robur", 80, attribution="(c) Ada", licence="CC-BY", family="Fagaceae"),
    photo("a2", "Quercus robur", 60),
    photo("a3", "Quercus robur"),
    photo("b1", "Quercus robur", 40, biome="steppe", season="spring"),
    photo("c1", "Quercus robur", 10),
    *(photo(f"m{n:02d}1", "Acer rubrum", 85 - n) for n in range(70)),
    photo("r1", "Ilex crenata"),
    photo("n1", None, 30, biome=None),
    photo("x1", ODD, 20, attribution=ODD),
]


@pytest.fixture
def site(browser, tmp_path):  # noqa: F811
    """Its pages must raise no error, and ask for nothing but their own addresses."""
    gate, changed, errors, asked = threading.Event(), set(), [], []

    def answer(request):
        gate.wait()
        name = request.path[1:]
        return picture(name + "!" * (name in changed))

    def tab(address=""):
        page = stack.enter_context(browser.new_page(viewport={"width": 1000, "height": 600}))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(url + address)
        return page

    with ExitStack() as stack:
        host = stack.enter_context(serve(answer))
        stack.callback(gate.set)
        out = write_rows(tmp_path, [x | {"uri": f"{host.url}/{x['photo_id']}"} for x in PHOTOS])
        rows = pq.read_table(file := out / output.shard_file(0))
        tilted = pa.array([x["photo_id"] == "a2" for x in PHOTOS])
        rows = rows.select([x for x in rows.column_names if x != "tilted"])
        pq.write_table(rows := rows.append_column("tilted", tilted), file)
        pq.write_table(rows.slice(0, 0), out / output.COLUMNS_FILE)
        identity = {"actor": "liad", "model": "0" * 64, "fetch_size": "large"}
        output.LIAD.update_record(Store(str(out)), identity=identity)
        url = stack.enter_context(serving(out, allow_private_hosts=True))
        yield SimpleNamespace(out=out, tab=tab, gate=gate, host=host, changed=changed)
    assert not errors and all(x.startswith((url, "blob:", "data:")) for x in asked)


def excluded(out):
    stored = exclusion_file.read(Store(str(out))).values()
    return {x.photo_id: x.reason for x in stored if not x.undone}


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_species_are_searched_sorted_filtered_and_opened(site, monkeypatch):
    monkeypatch.setattr(species_list, "PAGE_SPECIES", 4)
    page = site.tab()
    names = page.locator("tbody a")
    expect(names).to_have_text(["Acer rubrum", "Quercus robur", ODD, "No species given"])
    page.click("text=Next")
    expect(names).to_have_text(["Ilex crenata"])
    page.click("th >> text=Mean")
    expect(names).to_have_text(["Acer rubrum", "Quercus robur", "No species given", ODD])
    page.select_option("#reliability", "enough")
    expect(names).to_have_text(["Acer rubrum"])
    page.select_option("#reliability", "thin")
    page.fill("#search", "fagac ROB")
    expect(names).to_have_text(["Quercus robur"])
    page.select_option("#biome", "boreal")
    page.select_option("#season", "summer")
    expect(page.locator("tbody tr")).to_contain_text("0.0–90.0°")
    page.reload()
    expect(page.locator("#biome")).to_have_value("boreal")
    names.click()
    expect(page.locator(".observation h2 b")).to_have_text(["70.0°", "10.0°"])
    expect(page.locator(".tile .tag")).to_have_text(["tilted view"])
    page.click("text=By biome and season")
    page.click("text=steppe, spring")
    expect(page.locator(".result")).to_have_text(["40.0°"])
    page.go_back()
    page.click("text=Rejected 1")
    expect(page.locator(".result")).to_have_text(["looking down"])

    page.goto(page.url.partition("#")[0] + "#species=Nosuch")
    expect(page.locator("main")).to_contain_text("no photo of 'Nosuch'")
    page.click("text=Show all species")
    names.nth(2).click()
    page.click(".tile a")
    expect(page.locator("figcaption").first).to_contain_text(ODD)


def test_one_key_excludes_while_photos_load_and_the_means_follow(site):
    page, listed = site.tab(f"{OAK}&photo=a1"), site.tab("#search=robur")
    mean, done = page.locator("#mean"), page.locator("#done")
    expect(mean).to_have_text("40.0°")
    expect(listed.locator("tbody tr")).to_contain_text("40.0°")
    expect(page.locator("figcaption").first).to_contain_text("(c) Ada (CC-BY)")
    expect(page.locator(".source")).to_have_attribute("href", f"{site.host.url}/a1")
    expect(page.locator(".liad polygon")).to_be_visible()
    press(page, "x", "ArrowRight", "ArrowRight", "4")
    expect(done).to_contain_text("wilted")
    assert excluded(site.out) == {"a1": "unsuitable view", "b1": "wilted or damaged"}
    expect(mean).to_have_text("35.0°")
    listed.evaluate("dispatchEvent(new Event('focus'))")
    expect(listed.locator("tbody tr")).to_contain_text("35.0°")
    assert api.query(
        site.out, "SELECT mean_angle_deg FROM by_species WHERE species LIKE 'Q%'"
    ).fetchall() == [(35,)]

    press(page, "u", "Control+z", "ArrowLeft")
    page.select_option("#reason", "")
    page.keyboard.type("box 1")  # which holds three of the page's keys
    press(page, "Enter", "o")
    expect(done).to_contain_text("observation")
    assert excluded(site.out) == dict.fromkeys(["a1", "a2", "a3"], "box 1")
    expect(mean).to_have_text("25.0°")
    assert not page.locator("img").count(), "no photo has arrived yet"

    page.click("#to_exclusions")
    page.click("text=a3")
    page.click("#restore")
    expect(done).to_contain_text("back in")
    assert sorted(excluded(site.out)) == ["a1", "a2"]


def test_random_keys_in_two_tabs_leave_the_screen_as_the_disk(site):
    rng, tabs = random.Random(0), [site.tab(f"{OAK}&photo=a1") for _ in range(2)]
    for page in tabs:
        expect(page.locator("#angle")).to_be_visible()
    for _ in range(4):
        for _ in range(7):
            press(
                rng.choice(tabs), rng.choice(["x", "2", "o", "i", "u", "ArrowLeft", "ArrowRight"])
            )
        for page in tabs:
            expect(page.locator("#done")).not_to_have_text("Saving…")
        out = excluded(site.out)
        kept = [
            [
                x["mean_angle_deg"]
                for x in PHOTOS
                if x["photo_id"] in ids and x["photo_id"] not in out
            ]
            for ids in (("a1", "a2"), ("b1",), ("c1",))
        ]
        means = [np.mean(angles) for angles in kept if angles]
        for page in tabs:
            page.evaluate("dispatchEvent(new Event('focus'))")
            expect(page.locator("#mean")).to_have_text([f"{np.mean(means):.1f}°"] if means else [])
            expect(page.locator(".tag.out")).to_have_count(
                int(re.search(r"photo=(\w+)", page.url)[1] in out)
            )
            expect(page.locator("#problem")).to_be_empty()


def test_a_refused_exclusion_is_not_shown_as_done(site):
    page = site.tab(f"{OAK}&photo=a1")
    expect(page.locator("#angle")).to_be_visible()
    (site.out / exclusion_file.FOLDER).write_text("in the way")
    press(page, "x")
    expect(page.locator("#problem")).to_contain_text("Not saved")
    expect(page.locator("#done")).to_have_text("Not saved.")
    assert not page.locator(".tag.out").count()


def test_thumbnails_load_as_they_come_into_view_and_a_changed_one_is_withheld(site):
    site.changed.add("m011")
    page = site.tab("#species=Acer+rubrum")
    tiles = page.locator(".tile")
    expect(tiles).to_have_count(60)
    page.click("text=flattest first")  # which needs a connection while the thumbnails hang
    expect(tiles.first).to_contain_text("16.0°")
    page.go_back()
    expect(tiles.first).to_contain_text("85.0°")
    site.gate.set()
    expect(tiles.nth(4).locator("img")).to_be_visible()
    expect(tiles.nth(1)).to_contain_text("Changed since the sweep")
    assert "/m591" not in [x.path for x in site.host.requests]
    tiles.last.scroll_into_view_if_needed()
    expect(tiles.last.locator("img")).to_be_visible()
    assert site.host.peak <= 8

    tiles.last.click()
    press(page, "ArrowRight")
    expect(page.locator(".pager")).to_contain_text("61 of 70")
    expect(page.locator(".pair")).to_contain_text("Maps need the weights of planted")
    press(page, "Escape")
    expect(page.locator("[data-photo=m601]")).to_be_focused()
    page.goto(page.url.partition("#")[0] + "#species=Acer+rubrum&photo=m011")
    expect(page.locator("[data-state=changed]")).to_have_count(2)
    assert not page.locator("img").count()


def test_every_view_fits_a_phone_and_prints_without_its_controls(site):
    page = site.tab()
    page.set_viewport_size({"width": 390, "height": 800})
    for address, part in (("#", "tbody"), (OAK, "details"), (f"{OAK}&photo=a1", "#angle")):
        page.goto(page.url.partition("#")[0] + address)
        expect(page.locator(part).first).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.emulate_media(media="print")
    expect(page.locator("#exclude")).to_be_hidden()
    expect(page.locator("body")).to_have_css("color", "rgb(0, 0, 0)")


def test_a_large_outputs_species_open_alike_from_its_files_and_once_gathered(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "FEW_FILES", 0)
    watched = snapshot.Watched(Store(str(write_rows(tmp_path / "out", PHOTOS))))
    choice = SpeciesChoice(species="Quercus robur")
    direct = snapshot.Snapshot(Store(str(tmp_path / "out"))).species(choice.species).page(choice)
    watched.current().gather()
    (tmp_path / "out" / output.shard_file(0)).unlink()
    assert watched.current().species(choice.species).page(choice) == direct
    assert watched.current(afresh=True).species_list.page(ListChoice())["total"] == 0


def test_the_gathered_copy_is_kept_until_the_output_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "FEW_FILES", 0)
    monkeypatch.setenv("ANGLECAM_CACHE", str(tmp_path / "cache"))
    out, other = write_rows(tmp_path / "out", PHOTOS), write_rows(tmp_path / "other", PHOTOS[:1])

    def gathered():
        (opened := snapshot.Snapshot(Store(str(out)))).gather()
        [copy] = (tmp_path / "cache").glob("explorer/*/*")
        page = opened.species("Quercus robur").page(SpeciesChoice(species="Quercus robur"))
        return page["total"], copy.stat().st_mtime_ns

    first = gathered()
    assert gathered() == first and first[0] > 1
    (other / output.shard_file(0)).replace(out / output.shard_file(0))
    assert gathered()[0] == 1


def test_a_bookmark_outlasts_the_command(tmp_path):
    out, other = (write_rows(tmp_path / name, PHOTOS[:1]) for name in "ab")
    with serving(out) as first, serving(other) as others:
        assert first.split("/")[3] != others.split("/")[3]
    with serving(out) as again, serving(out) as beside:
        assert again == first
        assert beside.split("/")[3] != first.split("/")[3]


UUID = "0a1b2c3d-0000-4000-8000-000000000000"
INAT = "https://static.inaturalist.org/photos/7/medium.jpg"


@pytest.mark.parametrize(
    ("source", "uri", "observation", "ends"),
    [
        ("inat_api", INAT, UUID, [f"inaturalist.org/observations/{UUID}", "org/photos/7"]),
        ("gbif", "https://photos.example/a", "12", ["gbif.org/occurrence/12", "example/a"]),
        ("gbif_archive", "ftp://photos.example/a", "12", []),
        ("manifest", "/photos/a.jpg", "javascript:1", []),
    ],
)
def test_links_lead_only_to_a_photos_own_source(source, uri, observation, ends):
    row = {"photo_id": "7", "source": source, "uri": uri, "observation_id": observation}
    links = source_links(row | {"dataset_key": None}).values()
    assert all(link.endswith(end) for link, end in zip(links, ends, strict=True))
