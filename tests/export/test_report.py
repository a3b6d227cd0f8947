"""The HTML report, in headless Chromium."""

import itertools

import pytest

from spark_cgdt.core.errors import ParamError
from spark_cgdt.export import why
from spark_cgdt.export.html import to_html
from spark_cgdt.export.printing import printable
from tests.export import trees
from tests.export.browsing import cells

XOR = dict(zip(("noise", "a", "b"), zip(*itertools.product("01", repeat=3), strict=True), strict=True))
XOR["label"] = [a != b for a, b in zip(XOR["a"], XOR["b"], strict=True)]


def test_nodes_open_and_close_by_mouse_and_by_keyboard(show, loans):
    page = show(loans.to_html())
    assert page.locator(".line").count() == 7
    page.click("#node-1 .toggle")
    assert page.locator(".line").count() == 5
    assert "A row stops here, uncovered, if `home region` is other." in page.inner_text("#detail")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowDown")
    assert page.locator(".line").count() == 7
    assert page.locator("#detail li").all_inner_texts() == [
        "age < 30.5",
        '`home region` in {"east", missing}',
    ]
    widths = [part.bounding_box()["width"] for part in page.locator("#node-3 .bar span").all()]
    assert widths[0] == pytest.approx(3 * widths[1], rel=0.01)


def test_a_rule_can_be_found_and_leads_to_its_leaf(show, loans):
    page = show(loans.to_html())
    page.click("[data-tab=rules]")
    page.fill("#search", "NORTH")
    assert cells(page, "#rule-rows tr") == [["4", loans.rules().rule[1], "yes", "100.0%", "4"]]
    page.click("#rule-rows tr")
    assert page.inner_text("#detail h2 >> nth=0") == "Leaf 4: 4 rows, 20.0% of all"


def test_the_page_says_where_lookahead_changed_the_choice(show):
    page = show(trees.fit(XOR, algorithm="cgdidt").to_html())
    assert page.locator(".badge").count() == 1
    assert "The score alone would choose noise" in page.inner_text("#detail")
    assert cells(page, "#detail tr") == [
        ["Column", "GCE ↓", "B_conv", "B_diver"],
        ["a", "1.0000", "4", "6"],
        ["noise", "1.0000", "0", "6"],
        ["b", "1.0000", "4", "6"],
    ]


@pytest.mark.parametrize(
    ("criterion", "score"),
    [("gain", 0.188722), ("gain_ratio", 0.188722), ("gini", 0.375), ("gce", 0.707107), ("iggi", 0.297791)],
)
def test_scores_are_shown_in_their_usual_units(criterion, score):
    tree = trees.fit({"x": list("aaaabbbb"), "label": list("nnnynyyy")}, algorithm="id3", criterion=criterion)
    assert why.choice_at(tree, 0).rivals == [[0, pytest.approx(score, abs=1e-6)]]


def test_two_levels_of_an_exclusive_or_gain_one_bit():
    tree = trees.fit(
        {name: list(values) * 50 for name, values in XOR.items()}, algorithm="id3", lookahead="impurity"
    )
    choice = why.choice_at(tree, 0)
    assert choice.overruled
    # The lookahead charges a few nats for each split on the second level.
    assert choice.rivals[:2] == [[1, 0, pytest.approx(1, abs=0.05)], [0, 0, 0]]


def test_the_evaluation_and_the_importances_are_drawn(show, loans):
    rows = {"age": [20, 20, 70, 70], "home region": ["north"] * 4, "label": ["yes", "no", "no", "maybe"]}
    page = show(loans.to_html(loans.evaluate(rows)))
    page.click("[data-tab=evaluation]")
    assert cells(page, "#confusion tr")[1:] == [
        ["no", "1", "1", "0", "50.0%"],
        ["yes", "0", "1", "0", "100.0%"],
        ["maybe", "1", "0", "0", "0.0%"],
        ["precision", "50.0%", "50.0%", "n/a"],
    ]
    assert page.locator("svg polyline").count() == 4
    page.click("[data-tab=importances]")
    shown = {name: share for name, share, _ in cells(page, "#importances tr")}
    assert shown == {name: f"{share:.1%}" for name, share in loans.feature_importances.items()}


def test_another_models_evaluation_is_refused(loans):
    with pytest.raises(ParamError, match="this model's evaluate"):
        loans.to_html(trees.fit(XOR, algorithm="id3").evaluate(XOR))


def test_a_large_tree_keeps_only_the_lines_in_view(show, large):
    tree, _ = large
    page = show(tree.to_html())
    page.click("#open-all")
    assert page.inner_text("#in-view") == f"{tree.n_nodes:,} of {tree.n_nodes:,} nodes listed"
    page.evaluate("document.getElementById('scroller').scrollTop = 1e9")
    last = 0
    while tree.nodes.feature[last] >= 0:
        last = tree.nodes.first_child[last + 1] - 1
    page.click(f"#node-{last}")
    assert page.inner_text("#detail").startswith(f"Leaf {last}:")
    assert page.locator("*").count() < 2000


def test_a_page_that_is_cut_short_says_so(show, loans):
    page = show(to_html(loans, most_nodes=5))
    assert page.locator(".test").all_inner_texts()[1:3] == ["age < 30.5", "age >= 30.5 or missing"]
    assert "leaves out the 2 nodes" in page.inner_text(".notes")


def test_awkward_text_stays_text(show):
    tree, rows = trees.awkward_case()
    labelled = rows.append_column(tree.label.name, [tree.predict(rows)])
    page = show(tree.to_html(tree.evaluate(labelled)))
    page.click("#open-all")
    assert page.evaluate("window.broken") is None
    assert page.locator("img").count() == 0
    assert page.text_content("h1 b") == "<b>=label's\\n"
    for part in ("#confusion", "#rule-rows"):
        assert [text for text in trees.AWKWARD if printable(text) not in page.text_content(part)] == []


def test_two_trees_and_a_notebook_do_not_disturb_each_other(show, loans):
    page = show(
        f"<h1 id='data'>Notebook</h1>{loans._repr_html_()}{trees.fit(XOR, algorithm='cgdt')._repr_html_()}"
    )
    frames = [page.frame_locator(f"iframe >> nth={place}") for place in range(2)]
    frames[0].locator("#close-all").click()
    assert [frame.locator("#in-view").inner_text() for frame in frames] == [
        "3 of 7 nodes listed",
        "15 of 15 nodes listed",
    ]
    assert page.evaluate("getComputedStyle(document.body).display") == "block"


def test_a_tree_without_splits_has_a_page(show):
    page = show(trees.fit(XOR, max_depth=0).to_html())
    assert page.text_content("#rule-rows td >> nth=1") == "always"
