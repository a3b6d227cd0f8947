"""Writes a model for people and for other engines. Each writer loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spark_cgdt.core.errors import ParamError

if TYPE_CHECKING:
    from spark_cgdt.core.model.base import Model
    from spark_cgdt.core.model.evaluating import AnyEvaluation

# Each format's module, its function and the options that it takes.
_WRITERS = {
    "sql": ("sql", "to_sql", ("dialect", "probability_of", "leaf")),
    "pmml": ("pmml", "to_pmml", ()),
    "dot": ("dot", "to_dot", ("max_depth",)),
    "html": ("html", "to_html", ("evaluation",)),
    "rules": ("rules", "rules_csv", ("evaluation",)),
    "text": ("text", "to_text", ("max_depth",)),
}
FORMATS = tuple(_WRITERS)


def render(
    model: "Model",
    format: str,
    dialect: str = "spark",
    probability_of: Any = None,
    evaluation: "AnyEvaluation | None" = None,
    max_depth: int | None = None,
    leaf: bool = False,
) -> str:
    """Return the model in one of FORMATS; `rules` is CSV. A format ignores the options of the others."""
    if str(format).lower() not in _WRITERS:
        raise ParamError(f"There is no export format {format!r}. Choose one of {', '.join(FORMATS)}.")
    module, function, taken = _WRITERS[format.lower()]
    if model.is_forest and (leaf or format.lower() in ("dot", "rules")):
        raise ParamError("This export is of one tree. Choose one, with --tree or from forest.trees.")
    options = {
        "dialect": dialect,
        "probability_of": probability_of,
        "evaluation": evaluation,
        "max_depth": max_depth,
        "leaf": leaf,
    }
    writer = getattr(import_module(f"{__name__}.{module}"), function)
    return writer(model, **{name: options[name] for name in taken})
