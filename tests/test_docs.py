"""The manual's code and the example run as written."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PYTHON_BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in PAGES if PYTHON_BLOCK.search(page.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_in_the_manual(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    exec("\n".join(PYTHON_BLOCK.findall(page.read_text(encoding="utf-8"))), namespace)
    assert namespace["result"].status == "optimal"


def test_the_tour(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/tour.py"), run_name="__main__")
    table = capsys.readouterr().out
    assert table.count(" optimal ") == 9
    assert re.search(r"Taxi, plain +optimal +-1.263323", table)
    assert re.search(r"Lake, plain +optimal +0.068891", table)
    assert "falls 0.02" in table
    assert re.search(r"adaptive IDPS +1.8 ", table)
    assert (tmp_path / "comparison.png").stat().st_size > 10_000


def test_the_szilard_engine_approaches_its_bound(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/szilard.py"))["main"]([1, 2, 4])
    works = [float(each) for each in re.findall(r"\d +(0\.\d+)  [os]", capsys.readouterr().out)]
    assert 0.17 < works[0] < works[1] < works[2] < 0.36806421
    assert (tmp_path / "szilard.png").exists()


def test_the_maze_example(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/maze.py"))["main"]([10], starts=1)
    assert re.search(r"10 +49\.2\d+ .* 47\.57", capsys.readouterr().out)
    assert (tmp_path / "maze.png").exists()


def test_the_dissertations_studies(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/dissertation.py"))["main"](runs=3)
    assert re.search(r"a +75.77 +88.19", capsys.readouterr().out)
    assert {path.name for path in tmp_path.iterdir()} == {"auction.png", "dosing.png"}


def test_the_hierarchy_example(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/hierarchy.py"))["main"](runs=2)
    assert capsys.readouterr().out.count("95% interval") == 6
    assert (tmp_path / "hierarchy.png").exists()


def test_the_hidden_dosing_example(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/hidden_dosing.py"))["main"](["observations"], 2, horizon=3)
    assert "IDPS less Thompson" in capsys.readouterr().out
    assert (tmp_path / "hidden_dosing.png").exists()


def test_the_exploration_example(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/exploration.py"))["main"](runs=2, episodes=3, sizes=[4])
    assert re.search(r"RiverSwim.*DeepSea.*Sparse.*under.*over", capsys.readouterr().out, re.DOTALL)
    assert (tmp_path / "exploration.png").exists()


def test_links_in_the_manual_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            text = (page.parent / path if path else page).read_text("utf-8").lower()
            headings = [re.sub(r"[^\w -]", "", each) for each in re.findall(r"(?m)^#+ (.*)", text)]
            assert not anchor or anchor in [each.replace(" ", "-") for each in headings], page
