"""A tree or a forest as a PMML 4.4 document."""

import re
from collections.abc import Iterator
from typing import Any
from xml.sax.saxutils import escape, quoteattr

from spark_cgdt import __version__
from spark_cgdt.core.errors import DataError, LimitError
from spark_cgdt.core.model.base import Model
from spark_cgdt.core.table.columns import Column
from spark_cgdt.core.table.features import Feature
from spark_cgdt.export.conditions import Condition, walk
from spark_cgdt.export.wording import class_names, plain_value

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Engines disagree on quotes and spaces inside an Array, so other values are compared one by one.
_FIT_FOR_ARRAY = re.compile(r"[^\s\"\\]+")


_MOST_ANSWERS = 1_000_000  # a forest's nodes times its classes; engines hold the whole document in memory


def to_pmml(model: Model) -> str:
    """Return the document. Dates are days, and timestamps microseconds, from 1970 in UTC."""
    value_count = model.n_nodes * model.value_count
    if model.is_forest and value_count > _MOST_ANSWERS:
        raise LimitError(
            f"This PMML would hold {value_count:,} answers (nodes times classes), and the limit "
            "is "
            f"{_MOST_ANSWERS:,}. Lower numTrees and maxLeaves, or score with transform or score_parquet."
        )
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4">',
        _element("Header", _element("Application", name="spark_cgdt", version=__version__)),
        _start("DataDictionary", numberOfFields=len(model.used) + 1),
        *map(_data_field, model.used_features),
        _start("DataField", name=model.label.name, **_label_type(model)),
        *(_element("Value", value=name) for name in class_names(model)),
        "</DataField>",
        "</DataDictionary>",
        *(_forest if model.is_forest else _tree)(model, _element("Output", "\n".join(_output_fields(model)))),
        "</PMML>",
    ]
    return "\n".join(lines)


def _label_type(model: Model) -> dict[str, str]:
    if model.is_regression:
        return {"optype": "continuous", "dataType": "double"}
    return {"optype": "categorical", "dataType": model.label.column.kind}


def _mining_schema(model: Model) -> Iterator[str]:
    yield "<MiningSchema>"
    yield from (
        _element("MiningField", name=one.name, invalidValueTreatment="asIs") for one in model.used_features
    )
    yield _element("MiningField", name=model.label.name, usageType="target")
    yield "</MiningSchema>"


def _tree(tree: Model, *outputs: str) -> Iterator[str]:
    # A test on a missing value fails, and a row that fits no child takes the node's own answer.
    rules = {"missingValueStrategy": "none", "noTrueChildStrategy": "returnLastPrediction"}
    yield _start("TreeModel", functionName=tree.params.task, **rules)
    yield from (*_mining_schema(tree), *outputs, *_nodes(tree, class_names(tree)), "</TreeModel>")


def _forest(model: Model, outputs: str) -> Iterator[str]:
    yield from (_start("MiningModel", functionName=model.params.task), *_mining_schema(model), outputs)
    yield _start("Segmentation", multipleModelMethod="average")
    for place, tree in enumerate(model.members):
        yield from (_start("Segment", id=place), "<True/>", *_tree(tree), "</Segment>")
    yield "</Segmentation></MiningModel>"


def _start(tag: str, /, **attributes: Any) -> str:
    for value in attributes.values():
        _check_xml(str(value))
    return f"<{tag}" + "".join(f" {key}={quoteattr(str(value))}" for key, value in attributes.items()) + ">"


def _element(tag: str, content: str = "", /, **attributes: Any) -> str:
    start = _start(tag, **attributes)
    return f"{start}{content}</{tag}>" if content else f"{start[:-1]}/>"


def _check_xml(text: str) -> None:
    if _NOT_XML.search(text):
        raise DataError(
            f"XML cannot hold the control character in {text!r}. Remove it and train again, or export to SQL."
        )


def _input_type(feature: Feature) -> str:
    """Choose types in which engines keep a null apart: pypmml reads a null boolean as false."""
    if feature.column.kind in ("string", "boolean"):
        return "string"
    past_doubles = feature.column.domain is int and any(abs(value) >= 2**53 for value in feature.values)
    return "integer" if past_doubles else "double"


def _value(column: Column, value: Any) -> str:
    if column.domain is float:
        return plain_value(column, value).replace("inf", "1e999")  # not every engine reads INF
    return plain_value(column, value) if column.kind == "boolean" else str(value)


def _data_field(feature: Feature) -> str:
    data_type = _input_type(feature)
    # Numeric categories are continuous too: pypmml mismatches them otherwise, and equality means the same.
    optype = "categorical" if data_type == "string" else "continuous"
    content = _element("Value", value="NaN", property="missing") if data_type == "double" else ""
    return _element("DataField", content, name=feature.name, optype=optype, dataType=data_type)


def _output_fields(model: Model) -> Iterator[str]:
    taken, classes = (
        {model.label.name, *(feature.name for feature in model.used_features)},
        class_names(model),
    )

    def free(name: str) -> str:
        return free(name + "_") if name in taken else name  # inputs and outputs share one set of names

    names, prediction = [free(f"probability({name})") for name in classes], free("prediction")
    probabilities = [
        _element(
            "OutputField",
            name=name,
            optype="continuous",
            dataType="double",
            feature="probability",
            value=label,
        )
        for name, label in zip(names, classes, strict=True)
    ]
    # A tree's nodes name their classes. An average has no thresholds, and leaves ties to the engine.
    if model.is_forest and len(classes) > 1:
        vote = _vote(model, names, classes)
        yield from probabilities
        yield _element("OutputField", vote, name=prediction, feature="transformedValue", **_label_type(model))
    else:
        yield _element("OutputField", name=prediction, **_label_type(model), feature="predictedValue")
        yield from probabilities


def _vote(model: Model, fields: list[str], classes: list[str]) -> str:
    """Return the first class with the highest probability over threshold, by halving the field."""

    def apply(function: str, *arguments: str) -> str:
        return _element("Apply", "".join(arguments), function=function)

    def highest(some: range) -> str:
        return apply("max", *(scores[place] for place in some)) if len(some) > 1 else scores[some[0]]

    def winner(some: range) -> str:
        if len(some) == 1:
            return _element("Constant", escape(classes[some[0]]), dataType=model.label.column.kind)
        first, second = some[: len(some) // 2], some[len(some) // 2 :]
        return apply(
            "if", apply("greaterOrEqual", highest(first), highest(second)), winner(first), winner(second)
        )

    thresholds = (repr(max(one, 1e-300)) for one in model.thresholds or [1.0] * len(classes))
    scores = [
        apply("/", _element("FieldRef", field=name), _element("Constant", own, dataType="double"))
        for name, own in zip(fields, thresholds, strict=True)
    ]
    return winner(range(len(classes)))


def _nodes(tree: Model, classes: list[str]) -> Iterator[str]:
    n_open = 0
    for node, depth, condition, _ in walk(tree):
        counts, probabilities = tree.nodes.counts[node].tolist(), tree.node_probabilities[node].tolist()
        score = classes[tree.node_classes[node]] if classes else float(tree.node_values[node, 0])
        start = _start("Node", id=node, score=score, recordCount=sum(counts))
        yield "</Node>" * (n_open - depth) + start
        n_open = depth + 1
        yield "<True/>" if condition is None else _predicate(condition)
        for name, count, probability in zip(classes, counts, probabilities, strict=False):
            yield _element("ScoreDistribution", value=name, recordCount=count, probability=probability)
    yield "</Node>" * n_open


def _predicate(condition: Condition) -> str:
    column = condition.feature.column
    present = _element("SimplePredicate", field=column.name, operator="isNotMissing")
    if not column.categorical:
        choices = [
            _compound("and", _bounds(column, *interval) or [present]) for interval in condition.intervals
        ]
    elif condition.open_ended:
        choices = [_compound("and", [present, *_memberships(column, (~condition).values, negated=True)])]
    else:
        choices = _memberships(column, condition.values, negated=False)
    if condition.missing:
        choices.insert(0, _element("SimplePredicate", field=column.name, operator="isMissing"))
    return _compound("or", choices) if choices else "<False/>"


def _compound(operator: str, parts: list[str]) -> str:
    return (
        parts[0]
        if len(parts) == 1
        else _element("CompoundPredicate", "".join(parts), booleanOperator=operator)
    )


def _comparison(column: Column, operator: str, text: str) -> str:
    return _element("SimplePredicate", field=column.name, operator=operator, value=text)


def _bounds(column: Column, low: Any, high: Any) -> list[str]:
    bounds = (("greaterOrEqual", low), ("lessThan", high))
    return [
        _comparison(column, operator, _value(column, edge)) for operator, edge in bounds if edge is not None
    ]


def _memberships(column: Column, values: list[Any], negated: bool) -> list[str]:
    texts = [_value(column, value) for value in values]
    may_list = len(texts) > 1 and column.kind == "string"
    listed = dict.fromkeys(
        text for text in texts if may_list and _FIT_FOR_ARRAY.fullmatch(text) and text.isprintable()
    )
    tests = [
        _comparison(column, "notEqual" if negated else "equal", text) for text in texts if text not in listed
    ]
    if listed:
        array = _element("Array", escape(" ".join(listed)), n=len(listed), type="string")
        operator = "isNotIn" if negated else "isIn"
        tests.append(_element("SimpleSetPredicate", array, field=column.name, booleanOperator=operator))
    return tests
