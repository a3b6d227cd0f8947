"""The examples in the docs are what the code gives."""

import ast
import re
from pathlib import Path

from spark_cgdt.export.why import choice_at
from tests.export import trees

DOCS = Path(__file__).resolve().parents[2] / "docs"


def page(name):
    return (DOCS / name).read_text("utf-8")


def test_the_sample_text_and_sql_are_current(loans):
    assert loans.to_text() in page("explain.md")
    assert loans.to_sql("duckdb") in page("export.md")


def test_the_worked_example_has_the_stated_scores_and_sizes():
    text = page("papers.md")
    rows = ast.literal_eval(re.search(r"rows = (\{.*?\})", text, re.DOTALL)[1])
    greedy = [trees.fit(rows, algorithm=preset) for preset in ("id3", "iggi", "cgdt", "cgdidt")]
    looking = trees.fit(rows, algorithm="cgdidt", lookahead_window=0.5)
    by_column = zip(*(sorted(choice_at(tree, 0).rivals) for tree in (*greedy[:2], looking)), strict=True)

    for name, ((_, gain), (_, iggi), (_, gce, pure, branches)) in zip(
        ("hint", "a", "b"), by_column, strict=True
    ):
        assert f"| `{name}` | {gain:.3f} | {iggi:.3f} | {gce:.3f} | {pure:.0f} | {branches:.0f} |" in text
    assert [tree.n_nodes for tree in (*greedy, looking)] == [11, 11, 11, 11, 7]
