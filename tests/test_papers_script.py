import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from tests.papers import DATA, EXPECTED, needs_data

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(autouse=True)
def _importable_experiments(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")


def run_papers(*arguments):
    command = [sys.executable, ROOT / "scripts" / "papers", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)})


@needs_data
@pytest.mark.slow
def test_the_command_prints_the_expected_figures_and_draws_both_plots(tmp_path):
    result = run_papers(DATA / "papers", "--splits", "2", "--plots", tmp_path)

    assert result.returncode == 0, result.stderr
    rows = [
        [cell.strip() for cell in line.split("|")[1:]] for line in result.stdout.splitlines() if "|" in line
    ]
    for name, (id3, cgdt, cgdidt, _) in EXPECTED.items():
        table_2, table_3, *_ = (row for row in rows if row[0] == name)
        found = [tuple(map(float, cell.split(" / ")[:2])) for cell in (table_2[1], table_2[5], table_3[1])]
        assert found == [id3, cgdt, cgdidt]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["attribute-chain.png", "peak-shift.png"]


def test_a_folder_without_the_files_is_told_what_it_lacks(tmp_path):
    result = run_papers(tmp_path)
    assert result.returncode == 2
    assert "lacks balance-scale.csv" in result.stderr


def test_the_chain_scores_the_joint_partition():
    from experiments.iggi import chain_scores

    scores = chain_scores(pa.table({"a": list("00110011"), "b": list("01010101"), "class": list("nyynnyyn")}))
    assert scores == {"gain": [0, 1], "gini": [0.5, 0], "iggi": [0.125, 1], "alpha": [0.25, 0.5]}


def test_refreshing_a_page_replaces_only_the_marked_tables(tmp_path):
    from experiments.output import Table, refresh

    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- sizes -->\nstale\n<!-- end -->\nAfter\n")
    refresh(page, {"sizes": Table("Sizes.", ["set", "size"], [["zoo", "19"]])})
    table = "Sizes.\n\n| set | size |\n| --- | ---: |\n| zoo |   19 |"
    assert page.read_text() == f"Before\n<!-- sizes -->\n{table}\n<!-- end -->\nAfter\n"
