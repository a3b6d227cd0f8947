"""The manual's examples run, its tables agree with the code, and its links lead somewhere."""

import ast
import re
import runpy
import shlex
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import pytest

from spark_cgdt import load_model
from spark_cgdt.cli import main
from spark_cgdt.core import limits
from spark_cgdt.core.params import PARAM_SPECS, PRESETS, camel_case
from spark_cgdt.spark import fitting
from spark_cgdt.storage import save_model
from tests.conftest import ROOT
from tests.helpers import fit

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE_PATH = re.compile(r"(data|models|out)/.*|\w+\.(csv|html)")
customers = runpy.run_path(str(ROOT / "scripts" / "example.py"))["customers"]


def page(name):
    return (ROOT / name).read_text("utf-8")


@pytest.fixture
def table():
    return customers(600, seed=0).to_pandas()


@pytest.fixture
def run(table, tmp_path):
    """Return a function that runs a page's Python examples in order, and returns the names that they set."""
    for name in (
        "out/example/train.parquet",
        "out/example/test.parquet",
        "data/customers",
        "data/new",
        "data/test",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        table.to_parquet(tmp_path / name)
    table.to_csv(tmp_path / "customers.csv", index=False)
    table.drop(columns="churned").to_csv(tmp_path / "prospects.csv", index=False)

    def run_page(name, **given):
        for example in re.findall(r"```python\n(.*?)```", page(name), re.DOTALL):
            code = ast.parse(example)
            # The JVM's working directory cannot be changed, so relative paths are moved instead.
            for node in ast.walk(code):
                if isinstance(node, ast.Constant) and EXAMPLE_PATH.fullmatch(str(node.value)):
                    node.value = str(tmp_path / node.value)
            exec(compile(code, name, "exec"), given)
        return given

    return run_page


@pytest.fixture
def train(spark, table):
    return spark.createDataFrame(table)


@pytest.mark.usefixtures("spark")
def test_the_readme_example_trains_saves_and_scores(run, table):
    names = run("README.md")
    assert names["tree"].fingerprint == names["model"].tree.fingerprint
    assert (names["labels"] == table.churned).mean() > (table.churned == "no").mean()


def test_the_parameter_examples_do_what_they_say(run, train, table):
    names = run("docs/parameters.md", train=train)
    assert 1 < names["short"].tree.n_leaves <= 8
    assert names["pruned_cgdt"].tree.params.pruning_strength > 0
    assert names["probabilities"].shape == (len(table), 2)


def test_the_spark_ml_example_writes_scores_and_a_model(run, spark, train, table, tmp_path, monkeypatch):
    tried, fit_on_spark = [], fitting.fit
    monkeypatch.setattr(
        fitting,
        "fit",
        lambda *given, **more: tried.append(given[1].algorithm) or fit_on_spark(*given, **more),
    )
    names = run("docs/spark-ml.md", spark=spark, train=train, test=train, new_rows=train)
    assert spark.read.parquet(str(tmp_path / "out/scores")).count() == len(table)
    assert load_model(tmp_path / "models/churn").fingerprint == names["model"].tree.fingerprint
    assert tried.count("cgdidt") == names["tuner"].getNumFolds()
    # On this noisy table the pruned tree must win, and be fitted once more on all rows.
    assert names["best"].tree.fingerprint == fit(table, label_col="churned").fingerprint


def test_the_csv_example_scores_every_row(run, spark, table):
    assert run("docs/csv.md", spark=spark)["scored"].count() == len(table)


def test_the_contributions_in_the_example_add_up(run, table):
    from spark_cgdt.sklearn import CGDTClassifier

    tree = CGDTClassifier().fit(table.drop(columns="churned"), table.churned).tree_
    shap = run("docs/explain.md", tree=tree, table=table)["shap"]
    assert shap.sum(axis=1).to_numpy() == pytest.approx(tree.predict_proba(table)[:, 1])


def test_the_export_examples_give_the_trees_answers(run, tmp_path):
    people = pd.DataFrame({"id": range(40), "age": range(20, 60), "home region": ["east", None] * 20})
    people["label"] = np.where((people.age > 35) & people["home region"].notna(), "yes", "no")
    tree = fit(people, feature_cols=["age", "home region"])
    save_model(tree, str(tmp_path / "models/churn"))
    queries, columns = [], []
    engines = {
        "duckdb": SimpleNamespace(sql=queries.append),
        "df": SimpleNamespace(withColumn=lambda name, column: columns.append(column)),
        "functions": SimpleNamespace(expr=str),
    }
    names = run("docs/export.md", tree=tree, load_model=load_model, **engines)
    with duckdb.connect() as database:
        assert (
            database.register("customers", people).sql(queries[0]).df().prediction.tolist()
            == people.label.tolist()
        )
    assert columns == [tree.to_sql("spark", "yes")]
    assert names["tree"].fingerprint == tree.fingerprint


@pytest.mark.usefixtures("spark", "run")
def test_the_commands_in_the_manual_succeed(tmp_path, capsys):
    text = "".join(map(page, ("README.md", "docs/command-line.md", "docs/explain.md")))
    for line in re.findall(r"^spark-cgdt (.*)", text, re.MULTILINE):
        run_command(line, tmp_path, capsys)
    assert len(pd.read_parquet(tmp_path / "out/prospects")) == 600
    assert "CASE" in (tmp_path / "out/example/tree.sql").read_text("utf-8")
    assert "Evaluation" in (tmp_path / "report.html").read_text("utf-8")


def test_the_forest_and_regression_examples_run(run, train, table):
    names = run("docs/forests.md", train=train)
    assert names["forest"].fingerprint == fit(table, label_col="churned", num_trees=20).fingerprint
    assert names["scored"].where("variance > 0").count() == len(table)


@pytest.mark.usefixtures("spark")
def test_the_risk_model_goes_from_training_to_a_nightly_job(run, table, tmp_path, capsys):
    *before, nightly = re.findall(r"^spark-cgdt (.*)", page("docs/risk-model.md"), re.MULTILINE)
    printed = "".join(run_command(line, tmp_path, capsys) for line in before)
    assert re.search(
        r"Cross-validated on \d+ rows: accuracy .*threshold for yes.*models/old +change", printed, re.DOTALL
    )
    assert pd.read_csv(tmp_path / "rules.csv").evaluation_rows.sum() == len(table)
    run("docs/risk-model.md", load_model=load_model, test_table=table)
    assert "Scores: PSI 0." in run_command(nightly, tmp_path, capsys)
    scores = pd.read_parquet(tmp_path / "out/nightly")
    assert (list(scores), len(scores)) == (
        ["contract", "support_calls", "prediction", "probability", "region"],
        (table.region == "west").sum(),
    )
    assert ((scores.probability.str[1] >= 0.3) == (scores.prediction == "yes")).all()


def run_command(line, folder, capsys):
    words = [str(folder / word) if EXAMPLE_PATH.fullmatch(word) else word for word in shlex.split(line)]
    assert main(words) == 0, capsys.readouterr().err
    return capsys.readouterr().out


def test_every_param_and_preset_is_documented():
    text = page("docs/parameters.md")
    assert [name for name in map(camel_case, PARAM_SPECS) if f"| `{name}` |" not in text] == []
    for name, preset in PRESETS.items():
        row = "| `{criterion}` | `{splits}` | `{lookahead}` | `{pruning}` | {search_penalty:g} |"
        assert f"| `{name}` {row.format(**preset)}" in text.replace(" (default)", "")


def test_the_stated_limits_are_the_real_ones():
    stated = re.findall(r"\| ([\d,]+) \|", page("docs/tables.md").split("## Limits")[1])
    names = [
        "FEATURES",
        "CLASSES",
        "CATEGORIES",
        "CATEGORY_BYTES",
        "HISTOGRAM_CELLS",
        "NODES",
        "TREE_COUNTS",
        "MODEL_BYTES",
    ]
    assert stated == [f"{getattr(limits, f'MAX_{name}'):,}" for name in names]


def test_the_readme_lists_every_page():
    assert [path.name for path in PAGES[2:] if f"(docs/{path.name})" not in page("README.md")] == []


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_relative_links_resolve(path):
    prose = re.sub(r"```.*?```", "", path.read_text("utf-8"), flags=re.DOTALL)
    broken = []
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = path.parent / file if file else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append((file, anchor))
    assert broken == []
