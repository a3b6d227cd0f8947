"""Imports run one way, as docs/architecture.md says."""

import ast
import re

from tests.conftest import ROOT

FROM_THE_BOTTOM = [
    "__version__|source_digest|core/kernels",
    "core/(params|errors|limits|arrays|threads|pickling)",
    *(f"core/{room}" for room in ("table", "model", "profile", "data", "grow", "learn")),
    "export|sessions",
    "model|storage|compiling",
    "spark",
    "ml|sklearn",
]
FILES = sorted((ROOT / "spark_cgdt").rglob("*.py"))


def height(module):
    layers = (place for place, names in enumerate(FROM_THE_BOTTOM) if re.match(rf"({names})(/|$)", module))
    return next(layers, len(FROM_THE_BOTTOM))


def imports():
    """Yield each module of the package with each name that it imports, inside functions too."""
    for path in FILES:
        module = path.relative_to(ROOT / "spark_cgdt").with_suffix("").as_posix()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((module, (start + one.name).replace(".", "/")) for one in node.names)


def test_no_module_imports_one_above_it():
    own = [(module, name.partition("/")[2]) for module, name in imports() if name.startswith("spark_cgdt/")]
    assert ("spark/fitting", "core/learn/training/train") in own
    assert [(module, name) for module, name in own if height(name) > height(module)] == []


def test_pyspark_stays_out_of_all_that_works_without_it():
    users = {module.partition("/")[0] for module, name in imports() if re.match("pyspark|py4j", name)}
    assert users == {"cli", "ml", "spark", "storage"}


def test_only_the_kernels_tooling_reaches_into_numba():
    users = {module for module, name in imports() if re.match("numba/(core|cpython)", name)}
    assert users == {f"core/kernels/{name}" for name in ("cache", "linking", "machine", "references")}
