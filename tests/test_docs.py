"""Every example in the manual runs, with planted models, or is listed here with the reason."""

import importlib.util
import re
import shlex
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import doc_folder
import doc_study
import duckdb
import numpy as np
import pytest
import typer
from command_line import run
from doc_pages import PAGES, ROOT, anchors, examples, inline_code, links
from fake_engines import Engines
from matplotlib.figure import Figure
from outputs import PlantedPipeline, rows
from servers import serve

from anglecam_scale import api
from anglecam_scale.cli import app
from anglecam_scale.finetuning.evaluation import evaluation
from anglecam_scale.locations import PACKAGE
from anglecam_scale.sweep.settings import load_settings
from anglecam_scale.timeseries import measuring, plots

# Each pattern is sought in "LANGUAGE: TEXT". Our own commands among these are still parsed.
NOT_RUN = {
    r"sweep (inat-api|gbif)|report oaks|--map resolve": "needs an outside host",
    r"--out world|(field|export) world": "needs the whole archive",
    r"^text: ": "is output",
    r"^sh: anglecam-scale sweep \[SOURCE\]": "is a synopsis",
    r"anglecam-scale (re)?train|jobs/retrain.py": "trains a model",
    r"--model (mine|paper).safetensors": "needs that trained model",
    r"evaluate Results.csv|CollarDetector": "runs the collar detector",
    r"evaluate data/": "needs the authors' data set",
    r"^sh: ray ": "needs a Ray cluster",
    r"^sh: (\w+=\S+ )*python ": "is a benchmark or a rebuild recipe",
    r"^sh: (make|source|export|pip|git) ": "sets up the shell or the checkout",
    r"^python: [\s\S]*anglecam_scale.scenes": "needs OpenGL and textures",
    r"^(r|json|yaml|cron|powershell): ": "is for another program",
    r"^sh: (source -> catalogue|\(DuckDB\))": "is a diagram",
}
OTHER_PROGRAMS_OPTIONS = {"--help", "--working-dir", "--work", "--start", "--chunks", "--steps"}
PROGRAM = typer.main.get_command(app.app)
STUDY = "docs/study.md"
SAVE_FIGURE = Figure.savefig  # which `folder` replaces


def stop_serving(url):
    raise KeyboardInterrupt


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    pipeline = PlantedPipeline()
    pipeline.result = doc_folder.planted_result
    model = SimpleNamespace(version="planted", name="none")
    predictor = SimpleNamespace(network=model, engine=model)
    predictor.liads = lambda photos: np.array(doc_folder.LIADS[: len(list(photos))])

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("ANGLECAM_REGISTRY", str(folder / "registry"))
        for name in ("ANGLECAM_ZENODO_URL", "ANGLECAM_RESOLVE_URL"):
            patch.setenv(name, "http://127.0.0.1:9")
        pipeline.plant(patch)
        patch.setattr(measuring, "load_engine", Engines())
        patch.setattr(measuring, "best_runtime", lambda *_: "torch")
        patch.setattr(evaluation, "Predictor", lambda *_: predictor)
        patch.setattr("webbrowser.open", stop_serving)
        for plot in ("series", "scans"):  # which are slow, and have their own tests
            patch.setattr(plots, plot, lambda *_: b"")
        patch.setattr(Figure, "savefig", lambda *_, **__: None)
        doc_folder.fill()
        yield folder


def is_run(example):
    text = f"{example.language}: {example.text}"
    return not any(re.search(p, text) for p in NOT_RUN)


def words_of(line):
    """Without settings of the environment, a redirection or a comment."""
    return shlex.split(re.sub(r"^(\w+=\S+ )+| >>? ?\S+( 2>&1)?$", "", line), comments=True)


def parsed(command, words):
    """The options as the real command line takes them."""
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    return command.make_context(command.name, list(words)).params


def run_shell(line, capsys, **hosts):
    """`hosts` are further options, for the commands that take them."""
    program, *words = words_of(line)
    assert program == "anglecam-scale", "Run this example, or give the reason in NOT_RUN"
    options = parsed(PROGRAM, words)
    if options.get("model", "") in (None, "anglecam-v2") and options.get("actor") != "maize":
        words += ["--model", "bundled"]  # the default is a download
    words += [f"--{name.replace('_', '-')}={url}" for name, url in hosts.items() if name in options]
    status, out, errors = run(capsys, *words)
    assert (status, bool(out)) == (0, True), errors
    return out


def run_sql(text):
    db = duckdb.connect() if ".read " in text else api.connect("DIR")
    db.execute(re.sub(r"\.read (\S+)", lambda m: Path(m[1]).read_text("utf-8"), text)).fetchall()


def run_toml(text):
    Path("settings.toml").write_text(text)
    assert load_settings("settings.toml", {}).out


def run_csv(text):
    """The legend and the layout are used by their pages' commands, which leaves manifests."""
    if text not in (Path(name).read_text() for name in ("field.csv", "classes.csv")):
        Path("manifest.csv").write_text(text)
        assert api.sweep("manifest.csv", "none", model="bundled", dry_run=True).photos


def test_the_worked_study_runs_from_a_name_to_a_citation(tmp_path, monkeypatch, planted, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("webbrowser.open", stop_serving)
    monkeypatch.setattr(Figure, "savefig", SAVE_FIGURE)
    monkeypatch.setenv("COLUMNS", "100")  # a narrower terminal gets a column a line
    planted.result, printed = doc_study.planted_result, ""
    with serve(doc_study.inaturalist()) as server:
        for line in (each.text for each in examples(STUDY) if each.language == "sh"):
            printed += run_shell(line, capsys, api_url=server.url, photo_base_url=server.url)
            if line.startswith("anglecam-scale label"):
                doc_study.label_truly("labels/audit")
    [shown] = [each.text for each in examples(STUDY) if each.language == "text"]
    assert " ".join(shown.splitlines()[0].split()) in " ".join(printed.split())
    assert "spring" in printed and "summer" in printed
    [oak] = rows("oaks", "FROM by_species")
    assert (oak["species"], oak["n_observations"]) == ("Quercus robur", 49)
    assert oak["mean_angle_deg"] - oak["corrected_mean_angle_deg"] == pytest.approx(5, abs=0.5)
    assert Path("species.pdf").read_bytes().startswith(b"%PDF")
    assert "Photos came from the iNaturalist API" in Path("oaks/report.html").read_text("utf-8")
    assert "iNaturalist" in Path("oaks/citation/references.txt").read_text("utf-8")
    assert len(Path("oaks/citation/credits.csv").read_text("utf-8").splitlines()) == 1 + 49


@pytest.mark.parametrize("page", [p for p in PAGES if p != STUDY and any(map(is_run, examples(p)))])
def test_examples_run(page, folder, capsys):
    runners = {
        "sh": lambda line: run_shell(line, capsys),
        "python": lambda text: exec(text, {}),
        "sql": run_sql,
        "toml": run_toml,
        "csv": run_csv,
    }
    for example in filter(is_run, examples(page)):
        try:
            runners[example.language](example.text)
        except Exception as error:
            error.add_note(f"In the {example.language} example: {example.text}")
            raise


def test_every_reason_not_to_run_is_still_needed():
    texts = [f"{each.language}: {each.text}" for page in PAGES for each in examples(page)]
    assert [p for p in NOT_RUN if not any(re.search(p, text) for text in texts)] == []


def test_every_command_parses_and_its_script_exists():
    blocks = [each for page in PAGES for each in examples(page)]
    lines = [each.text.strip() for each in blocks if each.language in ("sh", "cron")]
    ours = r"(anglecam-scale|python|make|ray job submit) \S"
    lines += [code for page in PAGES for code in inline_code(page) if re.match(ours, code)]
    for line in lines:
        for script in re.findall(r"(?:jobs|benchmarks)/\w+\.py", line):
            assert (ROOT / script).exists(), line
        for module in re.findall(r"python -m (anglecam_scale\S+)", line):
            assert importlib.util.find_spec(module), line
        for target in re.findall(r"^make (\w+)", line):
            assert f"\n{target}:" in (ROOT / "Makefile").read_text(), line
        words = [word for word in words_of(line) if word != "--help"]
        if words[0] == "anglecam-scale":
            parsed(PROGRAM, words[1:])
        for at, word in enumerate(words):
            if job := re.search(r"jobs/(\w+)\.py", word):
                command = PROGRAM.commands["retrain" if job[1] == "retrain" else "sweep"]
                parsed(command, words[at + 1 :])


def test_options_and_functions_named_in_the_text_exist():
    commands = [*PROGRAM.commands.values(), *PROGRAM.commands["models"].commands.values()]
    options = {name for c in commands for p in c.params for name in (*p.opts, *p.secondary_opts)}
    for page in PAGES:
        for code in inline_code(page):
            if re.match(rf"--|({'|'.join(PROGRAM.commands)}) ", code):
                named = set(re.findall(r"--[a-z][\w-]*", code))
                assert named <= options | OTHER_PROGRAMS_OPTIONS, page
            if function := re.match(r"(?:anglecam_scale\.)?api\.(?!py$)(\w+)(?:\(|$)", code):
                assert function[1] in api.__all__, page


def test_links_and_anchors_resolve_and_reach_every_page():
    reached, dead = {ROOT / "README.md"}, []
    for page in PAGES:
        for link in (link for link in links(page) if "://" not in link):
            path, _, anchor = link.partition("#")
            reached.add(target := ((ROOT / page).parent / path).resolve() if path else ROOT / page)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                dead.append(f"{page}: {link}")
    assert dead == []
    assert {ROOT / page for page in PAGES} <= reached


def test_every_function_that_a_page_names_by_its_module_is_there():
    pages = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").rglob("*.md"))
    modules = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts) for file in PACKAGE.rglob("*.py")
    }
    calls = set(re.findall(r"`(?:anglecam_scale\.)?([a-z_.]+)\.([a-z_]+)\(", pages))
    assert ("labels.label_set", "read_labels") in calls
    for module, name in calls:
        homes = [home for home in modules if home.endswith(f".{module}")] or [module]
        assert any(hasattr(import_module(home), name) for home in homes), f"{module}.{name}"
