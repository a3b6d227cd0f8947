import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_cgdt.cli import main
from spark_cgdt.cli.config import chosen, merge, parse_config, tree_params
from spark_cgdt.cli.options import COMMANDS, CSV, options_of
from spark_cgdt.core.errors import ParamError
from spark_cgdt.core.params import PARAM_SPECS, TreeParams, camel_case
from spark_cgdt.spark.read.csv.options import CsvOptions

CONF = Path(__file__).resolve().parents[2] / "conf"
TRAIN = {option.name: option for option in options_of("train")}


def parsed(text, command="train"):
    return parse_config(text.encode(), command, "my.toml")


@pytest.mark.parametrize("command", ["train", "score", "evaluate"])
def test_the_examples_load_with_their_commented_settings_too(command):
    text = (CONF / f"{command}.toml").read_text()
    lines = [
        line[2:] if line.startswith("# ") and (" = " in line or "[" in line) else line
        for line in text.split("\n")
    ]

    plain, full = merge(command, parsed(text, command), {}), parsed("\n".join(lines), command)

    assert plain["model"] == "out/example/model"
    assert full.keys() > plain.keys() - {"conf"}


def test_every_parameter_has_a_key_in_both_spellings():
    for name, spec in PARAM_SPECS.items():
        for key in (name, camel_case(name)):
            with pytest.raises(
                ParamError, match=f"{key} must be {spec.metadata['accepts'].description[:12]}"
            ):
                parsed(f"{key} = 1979-05-27")


def test_keys_become_parameters():
    settings = parsed(
        '\ufefflabelCol = "y"\r\nmax_depth = 3\r\nalgorithm = "CGDT"\r\nclassWeight = { yes = 2 }'
    )

    assert tree_params(settings) == TreeParams("y", max_depth=3, algorithm="cgdt", class_weight={"yes": 2.0})


def test_flags_win():
    from_file = parsed(
        'input = "a"\nmodel = "m"\noverwrite = true\nremote = "r"\n[conf]\nspark.a = 1\n"spark.b" = true'
    )

    settings = merge(
        "train", from_file, {"input": "b", "overwrite": False, "master": "local", "conf": {"spark.a": "2"}}
    )

    assert settings == {
        "input": "b",
        "model": "m",
        "overwrite": False,
        "master": "local",
        "remote": None,
        "conf": {"spark.a": "2", "spark.b": "true"},
    }


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("label", "12", "12"),
        ("max_depth", "4", 4),
        ("seed", "9007199254740993", 9007199254740993),
        ("peak", "0.25", 0.25),
        ("feature_cols", 'a, b c,"d,e"', ("a", "b c", "d,e")),
        ("class_weight", "Balanced", "balanced"),
        ("class_weight", "<=50K=1,>50K=3", {"<=50K": 1.0, ">50K": 3.0}),
        ("delimiter", "tab", "\t"),
    ],
)
def test_a_flag_is_read_as_its_option_needs(name, text, value):
    assert TRAIN[name].of_text(text) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_dept = 3", "Did you mean 'max_depth'"),
        ("maxDept = 3", "Did you mean 'maxDepth'"),
        ("output = 'x'", "It belongs to score"),
        ("[params]\nseed = 1", "remove that heading"),
        ("max_depth = 1\nmaxDepth = 2", "set twice"),
        ("max_depth = -1", "my.toml: max_depth must be a whole number of at least 0, not -1"),
        ("overwrite = 'no'", "must be true or false"),
        ("label = churned", "not valid TOML.*line 1"),
        pytest.param("seed = " + "[" * 5000, "not valid TOML", id="deep lists"),
        pytest.param("seed" + ".a" * 3000 + " = 1", "seed must be|not valid TOML", id="deep tables"),
        pytest.param("seed = 0x" + "f" * 5000, "seed must be", id="huge number"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(ParamError, match=message):
        parsed(text)


def test_a_required_setting_is_asked_for():
    with pytest.raises(ParamError, match="train needs --model"):
        merge("train", {"input": "a"}, {})


def loads_or_is_refused(content):
    """Whatever passes the reader must be fit for use; any error but ParamError fails the test."""
    try:
        settings = parse_config(content, "train", "my.toml")
    except ParamError as error:
        return "my.toml" in str(error)
    tree_params(settings)
    for name, value in chosen(settings, CSV).items():
        if value != '"':  # which only the quote may be
            CsvOptions.of(**{name: value})
    return settings.keys() <= TRAIN.keys()


TEXTS = st.text(max_size=6).map(lambda text: json.dumps(text, ensure_ascii=False))
VALUES = st.recursive(
    TEXTS
    | st.integers().map(str)
    | st.floats().map(str)
    | st.sampled_from(["true", '"auto"', "07:32:00", '"utf-16"']),
    lambda values: (
        st.lists(values, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.tuples(TEXTS, values).map(lambda pair: "{{ {} = {} }}".format(*pair))
    ),
    max_leaves=5,
)


@given(VALUES)
def test_any_value_under_any_key_loads_or_is_refused(value):
    assert all(loads_or_is_refused(f"{key} = {value}".encode()) for key in TRAIN)


@given(
    st.lists(
        st.tuples(st.integers(0, 900), st.integers(0, 20), st.binary(max_size=4)), min_size=1, max_size=4
    )
)
def test_a_damaged_file_loads_or_is_refused(edits):
    content = (CONF / "train.toml").read_bytes()
    for start, length, replacement in edits:
        content = content[:start] + replacement + content[start + length :]

    assert loads_or_is_refused(content)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    assert main([command, "--help"]) == 0
    assert capsys.readouterr().out.startswith(f"Usage: spark-cgdt {command} ")
