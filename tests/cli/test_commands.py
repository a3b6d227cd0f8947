"""The commands, called in this process on the shared Spark session."""

import json
import os
import shutil
import socket
import sys

import pandas as pd
import pytest

from spark_cgdt import load_model
from spark_cgdt.cli import commands, main, session
from spark_cgdt.cli.progress import Progress
from spark_cgdt.core.grow.observer import Step
from spark_cgdt.core.learn.local import fit_table
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.table.frames import to_arrow
from spark_cgdt.storage import save_model

# A customer leaves exactly if on the basic plan with a fee above 20.
CUSTOMERS = pd.DataFrame(
    [
        (plan, fee, "yes" if plan == "basic" and fee > 20 else "no")
        for plan in ("basic", "plus")
        for fee in (9.5, 30.25)
    ]
    * 10,
    columns=["plan", "fee", "churned"],
)
TREE = fit_table(to_arrow(CUSTOMERS), TreeParams(label_col="churned", algorithm="id3"))


@pytest.fixture
def run(tmp_path, capsys):
    """Run a command line in which @ stands for a folder that has a table and its model."""
    CUSTOMERS.to_parquet(tmp_path / "t.parquet")
    save_model(TREE, str(tmp_path / "model"))

    def run_line(line, status=0):
        returned = main([word.replace("@", f"{tmp_path}/") for word in line.split()])
        captured = capsys.readouterr()
        assert returned == status, captured.err
        if status:
            assert captured.out == ""
        return captured

    return run_line


@pytest.fixture
def no_spark(monkeypatch):
    """As in a fresh process on a machine without Java."""
    monkeypatch.setattr(session, "active_session", lambda: None)
    monkeypatch.setattr(os, "environ", {"PATH": ""})
    monkeypatch.setattr("pyspark.SparkContext._gateway", None)


TRAIN = "train --label churned --algorithm id3 --model @new --input "
SCORE = "score --input @t.parquet --model @model --output @out "


@pytest.mark.usefixtures("spark")
class TestOnSpark:
    def test_train_saves_the_tree_and_reports_its_levels(self, run, tmp_path):
        (tmp_path / "c.toml").write_text('maxDepth = 0\nhandoff_rows = 0\nlabel = "churned"')

        out, err = run("train --config @c.toml --input @t.parquet --model @new --algorithm id3 --max-depth 1")

        assert load_model(tmp_path / "new").depth == 1
        assert "3 nodes, 2 leaves, depth 1" in out
        assert "stopped by maxDepth" in out
        assert "level 0: 1 open node, 40 rows" in err

    def test_a_forest_is_trained_shown_and_compared(self, run, tmp_path):
        (tmp_path / "c.toml").write_text("numTrees = 3\nbootstrap = true\nthreshold = { yes = 0.2 }")

        out, err = run("train --config @c.toml --input @t.parquet --label churned --model @new")

        assert out.splitlines()[-1].startswith("Out of bag on ")
        assert "3 of 3 trees done" in err
        assert load_model(tmp_path / "new").thresholds == pytest.approx((0.8, 0.2))
        assert "importance" in run("show @new").out
        assert load_model(tmp_path / "new").trees[2].to_text() in run("show @new --tree 2").out
        assert "of one tree" in run("export @new --format dot", 2).err
        compared = run(
            "compare --input @t.parquet --label churned --algorithms auto,forest --num-trees 3"
        ).out
        assert "The forest against the auto tree: accuracy +0.00%" in compared

    def test_a_number_is_learned_from_csv_scored_and_evaluated(self, run, tmp_path):
        CUSTOMERS.assign(fee=CUSTOMERS.fee.map("${}".format)).to_csv(tmp_path / "t.csv", index=False)
        assert "--task regression" in run("train --input @t.parquet --label fee --model @new", 2).err

        out, _ = run("train --input @t.csv --label fee --task regression --pruning none --model @new")

        assert "Cross-validated on" in out.splitlines()[-1]
        summary = json.loads(run("score --input @t.parquet --model @new --output @out --json").out)
        assert (summary["mean"], list(pd.read_parquet(tmp_path / "out"))[-1]) == (
            pytest.approx(19.875),
            "prediction",
        )
        # Only on the basic plan does the label tell the fee.
        assert json.loads(run("evaluate --input @t.csv --model @new --json").out)["r2"] == pytest.approx(0.5)

    def test_an_earlier_models_outputs_are_no_features(self, run, tmp_path):
        CUSTOMERS.assign(prediction=CUSTOMERS.churned, probability=0.5).to_parquet(
            tmp_path / "scored.parquet"
        )
        run(TRAIN + "@scored.parquet")
        assert [feature.name for feature in load_model(tmp_path / "new").features] == ["plan", "fee"]
        compare = "compare --input @scored.parquet --label churned --algorithms id3 --json --exclude-cols fee"
        assert json.loads(run(compare).out)["results"][0]["accuracy"] < 0.8

    def test_evaluate_uses_the_training_weights_unless_told_otherwise(self, run, tmp_path):
        # The model cannot see the fee, so it is wrong for the 10 rows that left.
        table = CUSTOMERS.assign(w=[1.5 if label == "yes" else 4.5 for label in CUSTOMERS.churned], one=1)
        table.to_csv(tmp_path / "w.csv", index=False)
        assert "weighted by w" in run(TRAIN + "@w.csv --weight-col w --feature-cols plan").out
        evaluate = "evaluate --input @w.csv --model @new "

        weighted = json.loads(run(evaluate + "--json --against @model").out)

        assert (weighted["rows"], weighted["weight"], weighted["accuracy"]) == (40, 150, 0.9)
        assert weighted["weight_col"] == weighted["against"]["weight_col"] == "w"
        assert "weighted by w" in run(evaluate).out
        for option in ("--weight-col=", "--weight-col one"):
            assert json.loads(run(f"{evaluate} --json {option}").out)["accuracy"] == 0.75
        assert "evaluation_weight" in run("export @new --format rules --evaluate-on @w.csv").out

    def test_a_rerun_goes_on_from_its_checkpoint(self, run, monkeypatch):
        line, report = TRAIN + "@t.parquet --handoff-rows 0 --checkpoint-dir @saved", Progress.step

        def interrupt_after_a_level(progress, step):
            report(progress, step)
            if step.name == "level 0":
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(Progress, "step", interrupt_after_a_level)
            run(line, 130)
        out, err = run(line)

        assert TREE.fingerprint in out
        assert "level 0:" not in err

    def test_a_messy_csv_file_gives_the_clean_tree(self, run, tmp_path):
        text = "Customers\n\n" + CUSTOMERS.to_csv(index=False, sep=";", decimal=",")
        (tmp_path / "t.CSV").write_text(text, "utf-8-sig", newline="\r\n")

        _, err = run(TRAIN + "@t.CSV")

        assert load_model(tmp_path / "new").fingerprint == TREE.fingerprint
        assert "as numbers with a decimal comma: fee" in err

    def test_a_catalog_table_gives_the_same_tree_and_its_notes(self, run, spark, tmp_path):
        spark.read.parquet(str(tmp_path / "t.parquet")).selectExpr("*", "array(1) AS tags").createTempView(
            "leavers"
        )

        out, _ = run(TRAIN + "leavers")

        spark.catalog.dropTempView("leavers")
        assert TREE.fingerprint in out
        assert "Note: Ignored column 'tags'" in out

    def test_score_writes_predictions_and_sums_them_up(self, run, tmp_path):
        (tmp_path / "new.csv").write_text(
            "id,FEE,plan\n001,30.25,basic\n002,30.25,gold\n003,9.5,plus\n004,9.5,basic\n"
        )

        out, _ = run("score --input @new.csv --model @model --output @scored --leaf-col leaf")

        scored = pd.read_parquet(tmp_path / "scored").sort_values("id")
        assert list(scored) == ["id", "FEE", "plan", "prediction", "probability", "leaf"]
        assert list(scored["id"]) == ["001", "002", "003", "004"]
        assert list(scored["prediction"]) == ["yes", "no", "no", "no"]
        lines = [line.split() for line in out.splitlines()]
        assert all(
            line in lines for line in (["no", "3", "75.00%"], ["yes", "1", "25.00%"], ["plan", "1", "25.00%"])
        )

    def test_score_replaces_its_output_only_when_told(self, run):
        line = "score --input @t.parquet --model @model --output @scored --json"

        summary = json.loads(run(line).out)

        assert (
            summary.items()
            > {"rows": 40, "classes": ["no", "yes"], "class_rows": [30, 10], "unseen_rows": {}}.items()
        )
        assert {one["column"]: one["psi"] for one in summary["drift"]} == {"plan": 0, "fee": 0, None: 0}
        assert "--overwrite" in run(line, 2).err
        assert json.loads(run(line + " --overwrite").out) == summary

    def test_evaluate_prints_tables_or_json(self, run, tmp_path):
        CUSTOMERS.assign(truth="no").to_parquet(tmp_path / "loyal.parquet")
        line = "evaluate --input @loyal.parquet --model @model --label truth"

        result, lines = (
            json.loads(run(line + " --json").out),
            [row.split()[:4] for row in run(line).out.splitlines()],
        )

        assert (result["rows"], result["accuracy"], result["coverage"]) == (40, 0.75, 1.0)
        assert all(
            row in lines
            for row in (["accuracy", "75.00%"], ["no", "40", "100.00%", "75.00%"], ["no", "30", "10"])
        )

    def test_compare_says_when_it_samples(self, run):
        line = "compare --input @t.parquet --label churned --algorithms id3,CGDT --folds 2"

        results = json.loads(run(line + " --json").out)["results"]

        assert [(result["algorithm"], result["accuracy"]) for result in results] == [
            ("id3", 1.0),
            ("cgdt", 1.0),
        ]
        assert " of 40 rows (see --max-rows)" in run(line + " --max-rows 20").out

    def test_a_report_may_hold_an_evaluation(self, run):
        assert len(run("export @model --format html --evaluate-on @t.parquet").out) > len(
            run("export @model --format html").out
        )

    @pytest.mark.parametrize(
        ("source", "message"),
        [
            ("no_such.table", "no such file, folder or catalog table"),
            ("no_such --format table", "Cannot open the table no_such"),
            ("@absent", "There is nothing at"),
            ("@t.parquet --delimiter ;", "--delimiter is for CSV"),
            ("@t.parquet --format delta", "connector"),
            ("@bad.parquet", "damaged"),
            ("@bad.csv.gz", "damaged"),
        ],
    )
    def test_an_unreadable_input_is_a_short_message(self, run, tmp_path, source, message):
        content = (tmp_path / "t.parquet").read_bytes()
        (tmp_path / "bad.parquet").write_bytes(content[:4] + b"\xff" * 100 + content[104:])
        (tmp_path / "bad.csv.gz").write_text("not gzip")

        last_line = run(TRAIN + source, 2).err.splitlines()[-1]

        assert last_line.startswith("Error: ")
        assert message in last_line
        assert not (tmp_path / "new").exists()


@pytest.mark.usefixtures("no_spark")
class TestWithoutJava:
    @pytest.mark.parametrize(
        ("line", "message"),
        [
            (TRAIN + "@absent.csv", "There is nothing at"),
            (TRAIN + "@t.parquet --label churn", "Did you mean 'churned'"),
            (TRAIN + "@t.parquet --model @model", "--overwrite"),
            (
                TRAIN + "@t.parquet --max-depth deep",
                "--max-depth must be a whole number of at least 0, not 'deep'",
            ),
            (TRAIN + "@t.parquet --max-dept 3", "--max-depth"),
            (TRAIN + "@t.parquet --config @absent.toml", "absent.toml"),
            (TRAIN + "@t.parquet --master local --remote local", "not both"),
            (TRAIN + "@t.parquet --master loca", "--master must be like local[4]"),
            (TRAIN + "@model/tree.json", "neither Parquet nor CSV"),
            (TRAIN + "@model/tree.json --format parquet", "is not Parquet"),
            ("train --input @t.parquet", "train needs --model"),
            ("score --input @t.parquet --model @absent --output @out", "absent"),
            (
                "score --input @t.parquet --model @model --output @out --prediction-col fee",
                "already has a column 'fee'",
            ),
            (TRAIN + "@t.parquet --exclude-cols fees", "Did you mean 'fee'"),
            (TRAIN + "@t.parquet --subsampling-rate 0.5", "is for a forest"),
            (TRAIN + "@t.parquet --task regression", "is for classes"),
            (TRAIN + "@t.parquet --threshold yes=15", "a probability above 0"),
            (SCORE + "--threshold ja=0.2", "no class 'ja'"),
            (SCORE + "--keep-cols id", "no column 'id' to keep"),
            (SCORE + "--partition-by day", "no column 'day' to partition by"),
            (SCORE + "--variance-col v", "Only a single regression tree"),
            ("evaluate --input @t.parquet --model @model --label truth", "no column 'truth'"),
            ("evaluate --input @t.parquet --model @model --against @absent", "absent"),
            ("show @model --tree 1", "from 0 to 0"),
            ("export @model --format pmml --dialect duckdb", "--dialect is for --format sql"),
            ("export @model --format sql --output @model/tree.json --overwrite", "part of the input"),
            (TRAIN + "@t.parquet", "Spark needs Java"),
        ],
    )
    def test_a_mistake_is_caught_before_spark_starts(self, run, line, message):
        assert message in run(line, 2).err

    def test_a_missing_pyspark_says_how_to_get_it(self, run, monkeypatch):
        monkeypatch.setattr(session, "find_spec", lambda name: None)

        assert "pip install pyspark" in run(TRAIN + "@t.parquet", 2).err

    def test_a_server_that_is_not_there_is_reported_at_once_and_without_its_token(self, run):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            server = f"127.0.0.1:{deaf.getsockname()[1]}"

            err = run(TRAIN + f"@t.parquet --remote sc://{server}/;token=secret", 2).err

        assert f"No Spark Connect server answers at {server}" in err
        assert "secret" not in err

    def test_show_prints_the_tree_to_a_depth(self, run, tmp_path):
        assert run("show file://@model --max-depth 1").out.endswith(
            load_model(tmp_path / "model").to_text(1) + "\n"
        )

    def test_a_damaged_model_is_a_short_message(self, run, tmp_path):
        shutil.copy(tmp_path / "t.parquet", tmp_path / "model" / "tree.json")

        assert len(run("show @model", 2).err.splitlines()) == 1

    def test_export_replaces_a_file_only_when_told(self, run, tmp_path):
        line, file = "export @model --format sql --output @sql/tree.sql", tmp_path / "sql" / "tree.sql"
        run(line)
        model = load_model(tmp_path / "model")

        run(line + " --dialect duckdb", 2)
        assert file.read_text() == model.to_sql("spark")
        run(line + " --dialect duckdb --probability-of yes --overwrite")
        assert file.read_text() == model.to_sql("duckdb", probability_of="yes")
        assert list(file.parent.iterdir()) == [file]

    def test_escape_codes_do_not_reach_the_terminal(self, run):
        assert r"\x1b[2J" in run(TRAIN + "@\x1b[2J.csv", 2).err

    def test_an_interrupt_is_no_traceback(self, run, monkeypatch):
        def interrupted(*_):
            try:
                raise KeyboardInterrupt
            finally:
                raise RuntimeError("the job was cancelled")

        monkeypatch.setattr(commands, "show", interrupted)

        assert run("show @model", 130).err.strip() == "Interrupted."

    def test_a_fault_of_the_package_is_not_blamed_on_the_user(self, run, monkeypatch):
        monkeypatch.setattr(commands, "show", lambda *_: 1 / 0)

        with pytest.raises(ZeroDivisionError):
            run("show @model")


def test_a_terminal_gets_a_bar_and_unformatted_notes(capfd, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "120")

    with Progress().shown() as progress:
        progress.note("[bold]kept[/bold]")
        progress.step(Step("level 1", 2, 1000, 0.5))

    err = capfd.readouterr().err
    assert all(
        text in err for text in ("[bold]kept[/bold]", "━", "level 1: 2 open nodes, 1,000 rows, 0.50 s")
    )
