"""What SQL and PMML look like and refuse, and the scoring of one record."""

import datetime
import decimal
import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from spark_cgdt.core.errors import DataError, ParamError, SchemaError
from spark_cgdt.core.table.columns import Column
from spark_cgdt.core.table.features import Feature
from tests.export import trees
from tests.export.engines import assert_agrees, on_duckdb


def test_sql_leaves_out_splits_that_do_not_change_the_answer(loans):
    region = 'CAST("home region" AS VARCHAR)'
    assert loans.to_sql("duckdb").splitlines() == [
        "CASE",
        ' WHEN "age" < 30.5e0 THEN',
        "  CASE",
        f"   WHEN {region} = 'east' OR {region} IS NULL THEN 'no'",
        "   ELSE 'yes' END",
        " ELSE 'no' END",
    ]


def test_a_chain_is_one_flat_case():
    assert trees.chain_case()[0].to_sql("duckdb", probability_of="yes").count("CASE") == 1


@pytest.mark.parametrize(
    ("labels", "spellings"), [([False, True], [False, "false", "False"]), ([0, 1], [0, 0.0, "0"])]
)
def test_a_class_may_be_named_by_its_spelling(labels, spellings):
    tree = trees.fit({"x": [1, 1, 1, 1], "label": [labels[0], *[labels[1]] * 3]}, algorithm="id3")
    assert {tree.to_sql(probability_of=spelling) for spelling in spellings} == {"0.25D"}


def test_unknown_dialects_and_classes_are_refused(loans):
    with pytest.raises(ParamError, match="spark, duckdb, postgres"):
        loans.to_sql("oracle")
    with pytest.raises(ParamError, match="Did you mean 'yes'"):
        loans.to_sql(probability_of="Yes")


def test_a_nul_character_is_refused_only_where_it_cannot_be_held():
    table = {"x": ["a\0b", "a", "c\0"], "label": [1, 2, 3]}
    tree = trees.fit(table, algorithm="id3")
    assert_agrees(on_duckdb, tree, pa.table(table))
    with pytest.raises(DataError, match="PostgreSQL cannot hold"):
        tree.to_sql("postgres")
    with pytest.raises(DataError, match="XML cannot hold"):
        tree.to_pmml()


def test_pmml_keeps_awkward_text_and_gives_each_field_its_own_name():
    tree, _ = trees.awkward_case((*trees.AWKWARD, "prediction"))
    document = ElementTree.fromstring(tree.to_pmml())
    names = [
        field.get("name")
        for tag in ("DataField", "OutputField")
        for field in document.findall(f".//{{*}}{tag}")
    ]
    assert len(set(names)) == len(names)
    assert set(names) > {*trees.AWKWARD, "prediction", "prediction_"}


@pytest.mark.parametrize("seed", range(4))
def test_a_record_gets_the_answer_of_its_row(seed):
    tree, rows = (
        trees.random_tree(trees.EVERY_KIND, seed, 80),
        trees.probing_rows(trees.EVERY_KIND, seed, 1000),
    )
    records = rows.to_pylist()
    assert [tree.predict_record(record) for record in records] == tree.predict(rows).tolist()
    np.testing.assert_array_equal(
        [tree.predict_proba_record(record) for record in records], tree.predict_proba(rows)
    )


@pytest.mark.parametrize(
    ("age", "share"),
    [
        (65, 0.5),
        (np.int8(65), 0.5),
        (np.float32(64.9), 0.1),
        (decimal.Decimal("65.0"), 0.5),
        (pd.NA, 0.1),
        (np.nan, 0.1),
    ],
)
def test_a_record_may_hold_any_kind_of_number(loans, age, share):
    assert loans.predict_proba_record({"AGE": age, "Home Region": None, "unused": []})[1] == share


def test_a_record_may_be_a_pandas_row(loans):
    assert loans.predict_record(pd.Series({"age": 20, "home region": np.nan})) == "no"


def test_a_record_may_hold_a_vector():
    slot = Feature(Column("age", "float", False, vector="features", slot=1), (30.0,))
    tree = trees.build([slot], [(0, [0, 0, 1]), [9, 0], [0, 9]])
    assert [tree.predict_record({"features": vector}) for vector in ([0, 29], np.array([0, 30]), None)] == [
        "no",
        "yes",
        "no",
    ]
    with pytest.raises(DataError, match="slot 1"):
        tree.predict_record({"features": [0]})


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"age": 70, "region": "east"}, "no column 'home region'"),
        ({"age": "70", "home region": "east"}, "learned it as float"),
        ({"age": True, "home region": "east"}, "learned it as float"),
        ({"age": 20, "home region": 3}, "learned it as string"),
        ([70, "east"], "Expected a dict"),
    ],
)
def test_a_bad_record_is_refused(loans, record, message):
    with pytest.raises(SchemaError, match=message):
        loans.predict_record(record)


def test_a_record_without_a_time_zone_is_refused_where_training_had_one():
    tree = trees.build([trees.feature("at", "timestamp", [0])], [(0, [0, 0, 1]), [9, 0], [0, 9]])
    with pytest.raises(SchemaError, match="time zone"):
        tree.predict_record({"at": datetime.datetime(2020, 1, 1)})


def test_scoring_records_leaves_the_model_intact(loans):
    record = {"age": 70, "home region": None}
    loans.predict_proba_record(record)[:] = 0
    assert loans.predict_proba_record(record).tolist() == [0.5, 0.5]
    assert pickle.loads(pickle.dumps(loans)).predict_record(record) == "no"
