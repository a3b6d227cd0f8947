"""What the owner of a model does with its report, in headless Chromium."""

import functools
import io
import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from spark_cgdt.export import why
from tests.export.browsing import cells
from tests.helpers import UNPRUNED, fit, mixed_table, prices
from tests.papers import DATA, needs_data


@functools.cache
def public(name, **params):
    table = pq.read_table(DATA / f"{name}.parquet")
    model = fit(table.take(np.arange(0, len(table), 2)), label_col="class", **params)
    evaluation = model.evaluate(table.take(np.arange(1, len(table), 2)))
    return model, evaluation, model.to_html(evaluation)


@functools.cache
def long_lists():
    shops = np.arange(4000) % 40
    table = pa.table(
        {"shop": [f"shop-{one:02}" for one in shops], "label": np.where(shops % 2, "four", "fourteen")}
    )
    return fit(table)


@needs_data
def test_the_three_riskiest_segments_can_be_named(show):
    model, evaluation, html = public("risk/telco_churn")
    page, risky = show(html), model.classes[1]
    page.click("nav [data-tab=rules]")
    page.select_option("#class", label=risky)
    page.click("[data-sort=probability]", click_count=2)
    expected = model.rules(evaluation).sort_values(f"p({risky})", ascending=False)[:3]
    found = cells(page, "#rule-rows tr")[:3]
    assert [int(row[0]) for row in found] == expected.leaf.tolist()
    assert [row[-2:] for row in found] == [
        [f"{n:,}", f"{rate:.1%}"]
        for n, rate in zip(expected.evaluation_rows, expected[f"evaluation_rate({risky})"], strict=True)
    ]
    assert " not " not in page.inner_text("#rule-rows")


def test_the_class_filter_is_exact_and_hidden_values_can_be_found_and_opened(show):
    page = show(long_lists().to_html())
    page.click("nav [data-tab=rules]")
    page.fill("#search", "four")
    assert page.locator(".predicted").all_inner_texts() == ["four"]
    page.fill("#search", "")
    page.select_option("#predicts", label="four")
    assert page.locator(".predicted").all_inner_texts() == ["four"]
    assert "shop-39" not in page.inner_text(".rule")
    page.click(".rule button")
    assert re.findall(r"shop-(\d+)", page.inner_text(".rule")) == [f"{one:02}" for one in range(1, 40, 2)]
    page.select_option("#predicts", "")
    page.fill("#search", "shop-38")
    assert page.inner_text(".rule").startswith('shop in {"shop-38", ')
    page.click("#rule-rows td >> nth=0")
    page.click("#detail li button")
    assert page.inner_text("#detail li").count("shop-") == 20


@needs_data
def test_a_cut_off_can_be_moved(show):
    model, evaluation, html = public("risk/telco_churn")
    page, cutoffs = show(html), evaluation.cutoffs(model.classes[1])
    page.click("nav [data-tab=evaluation]")
    page.focus("#cut-off")
    for key, place in (("End", 0), ("ArrowLeft", 1), ("Home", -1)):
        page.keyboard.press(key)
        row = cutoffs.iloc[place]
        assert page.inner_text("#cut-selected").split()[0] == f"{row.rows:,.0f}"
        assert [page.inner_text(f"#cut-{name}") for name in ("precision", "recall")] == [
            f"{row.precision:.1%}",
            f"{row.recall:.1%}",
        ]
    for chart in ("gains", "precision-recall"):
        assert len(page.get_attribute(f"#{chart} polyline", "points").split()) >= len(cutoffs)


@needs_data
def test_the_diagram_can_be_saved_and_the_whole_tree_printed(show):
    model, _, html = public("risk/telco_churn")
    page = show(html)
    page.click("nav [data-tab=diagram]")
    assert page.locator(".box").count() == model.n_nodes
    with page.expect_download() as saving:
        page.click("#save-png")
    picture = Image.open(io.BytesIO(saving.value.path().read_bytes()))
    assert picture.width == 2 * int(page.get_attribute("#picture svg", "width"))
    assert (238, 155, 49) in {colour for _, colour in picture.convert("RGB").getcolors(1 << 24)}
    page.emulate_media(media="print")
    page.wait_for_selector("#printed .line")
    assert page.locator("#printed .bar >> visible=true").count() == model.n_nodes
    assert (
        page.evaluate("getComputedStyle(document.querySelector('#printed .bar span')).printColorAdjust")
        == "exact"
    )


@needs_data
@pytest.mark.parametrize("width", [390, 800])
def test_it_can_be_read_on_a_narrow_screen(show, width):
    page = show(public("risk/telco_churn")[2])
    page.set_viewport_size({"width": width, "height": 800})
    page.click("#open-all")
    widths = page.evaluate(
        "[...document.querySelectorAll('#lines .test')].map((one) => [one.clientWidth, one.scrollWidth])"
    )
    assert all(shown >= min(whole, 220) for shown, whole in widths)
    for tab in ("tree", "diagram", "rules", "importances", "evaluation"):
        page.click(f"nav [data-tab={tab}]")
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_rule_leads_to_its_leaf_by_keyboard_and_back_stays_in_the_page(show, loans):
    page = show(loans.to_html())
    page.click("#node-1 .test", click_count=2)
    assert page.locator(".line").count() == 7
    page.click("nav [data-tab=rules]")
    page.focus("#rule-4")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.getAttribute('aria-activedescendant')") == "node-4"
    page.evaluate("history.back()")
    page.wait_for_selector("#rule-4:focus")


@needs_data
def test_26_classes_are_told_apart_and_have_one_curve_at_a_time(show):
    model, evaluation, html = public("real/letter", max_leaves=150)
    page = show(html)
    colours = page.evaluate("[...document.querySelectorAll('#legend i')].map((one) => one.style.background)")
    channels = np.array([re.findall(r"\d+", colour) for colour in colours], int)
    assert len(channels) == 26
    assert min(np.linalg.norm(one - other) for one, other in itertools.combinations(channels, 2)) > 45
    page.click("nav [data-tab=evaluation]")
    page.select_option("#class", label=model.classes[20])
    assert page.locator("#roc polyline").count() == 1
    assert f"KS {evaluation.ks[20]:.4f}" in page.inner_text("#class-figures")


def test_percentages_are_those_of_the_text(show):
    tree = fit({"x": [0] * 16 + [1] * 10_001, "label": [0] * 15 + [1] + [0] * 1235 + [1] * 8766}, **UNPRUNED)
    page = show(tree.to_html())
    for node, line in enumerate(tree.to_text().splitlines()):
        page.click(f"#node-{node}")
        assert re.findall(r"[\d.]+%", page.inner_text("#detail .legend")) == re.findall(r"[\d.]+%", line)


def test_every_split_has_its_real_reason():
    twins = fit({"a": [0, 1] * 9, "b": [0, 1] * 9, "label": [0, 1] * 9}, algorithm="id3")
    assert why.choice_at(twins, 0).reason == "It ties with b on the score, and comes first in the table."
    tree, kinds = fit(mixed_table(3000), pruning="none", max_depth=7), set()
    for choice in filter(None, (why.choice_at(tree, node) for node in range(tree.n_nodes))):
        (_, score, outlook), *rivals = choice.rivals
        if any(rival[1] > score + 1e-6 for rival in rivals):
            assert choice.reason.startswith("The score alone would choose")
            kinds.add("overruled")
        elif outlook is not None and any((rival[2] or 0) > outlook + 1e-6 for rival in rivals):
            assert choice.reason.endswith("is ahead, but by no more than chance would give.")
            kinds.add("held")
    assert kinds == {"overruled", "held"}


def test_a_forest_shows_its_figures_and_any_one_tree(show):
    forest = fit(table := mixed_table(400), num_trees=5, max_depth=2)
    page = show(forest.to_html(forest.evaluate(table)))
    assert "Out of bag" in page.inner_text(".notes")
    assert page.is_visible("#confusion")
    page.click("nav [data-tab=tree]")
    page.select_option("#member", "3")
    assert page.locator(".line .rows").all_inner_texts() == re.findall(
        r"\((\d+ rows?)\)", forest.trees[3].to_text()
    )


def test_a_regression_plots_predicted_against_actual(show):
    tree = fit(prices(500), task="regression", max_depth=3)
    page = show(tree.to_html(evaluation := tree.evaluate(prices(500, seed=1))))
    assert re.search(r": (.*) \(", tree.to_text())[1] in page.inner_text("#detail")
    page.click("nav [data-tab=evaluation]")
    assert page.locator("#predicted-actual circle").count() == len(evaluation.points) > 20
