"""Every engine gives a forest's answers, and a regression's."""

import numpy as np
import pytest

from spark_cgdt.core.errors import LimitError, ParamError
from spark_cgdt.export import dialects, pmml
from tests.export.engines import require_module
from tests.helpers import fit, mixed_table, prices

MIXED = mixed_table(500)


@pytest.mark.parametrize(
    ("params", "thresholds"),
    [
        ({"num_trees": 4, "max_depth": 4}, None),
        ({"num_trees": 3, "max_depth": 3}, [0.2, 0.5, 0.3]),
        ({"num_trees": 35, "max_depth": 1, "label_col": "two"}, [0.7, 0.3]),
        (
            {
                "num_trees": 2,
                "algorithm": "cgdt",
                "label_col": "two",
                "exclude_cols": ["shop"],
                "max_depth": 3,
            },
            None,
        ),
    ],
    ids=["classes", "thresholds", "many", "ties"],
)
def test_a_forest(engine, params, thresholds):
    table = MIXED.append_column("two", [MIXED["count"].fill_null(0).to_numpy() > 20 * MIXED["w"].to_numpy()])
    forest = fit(table[:300], **params).with_thresholds(thresholds)
    predictions, probabilities = engine(forest, table, forest.classes[-1])
    assert list(predictions) == forest.predict(table).tolist()
    np.testing.assert_allclose(probabilities, forest.predict_proba(table)[:, -1], atol=1e-12)


@pytest.mark.parametrize("num_trees", [None, 3])
def test_a_regression(engine, num_trees):
    table = prices(600)
    model = fit(table[:400], task="regression", num_trees=num_trees, max_depth=5)
    np.testing.assert_allclose(engine(model, table, None)[0], model.predict(table), rtol=1e-12)


def test_sql_gives_the_leaf():
    tree = fit(MIXED[:300], algorithm="id3", max_depth=3)
    with require_module("duckdb").connect() as database:
        found = (
            database.register("rows", MIXED)
            .sql(f"SELECT {tree.to_sql('duckdb', leaf=True)} FROM rows")
            .fetchall()
        )
    assert [row[0] for row in found] == tree.predict_leaf(MIXED).tolist()


def test_what_is_too_large_or_for_one_tree_is_refused(monkeypatch):
    forest = fit(MIXED, num_trees=3)
    monkeypatch.setattr(dialects.Spark, "most_nodes", forest.n_nodes)
    monkeypatch.setattr(pmml, "_MOST_ANSWERS", forest.n_nodes)
    assert "((CASE" in forest.to_sql(probability_of="low")
    for export in (forest.to_sql, forest.to_pmml):
        with pytest.raises(LimitError, match="Lower numTrees and maxLeaves"):
            export()
    with pytest.raises(ParamError, match="of one tree"):
        forest.to_sql(leaf=True)
