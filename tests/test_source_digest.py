"""The source digest tells two builds apart, however each is installed."""

import shutil
import subprocess
import sys

import pytest

from spark_cgdt.source_digest import compute_source_digest
from tests.conftest import ROOT


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(ROOT / "spark_cgdt", tmp_path / "build" / "spark_cgdt")


def compute_digest_at(search_path):
    code = (
        f"import sys; sys.path.insert(0, {str(search_path)!r}); import spark_cgdt.source_digest as module; "
        "assert module.__file__.startswith(sys.path[0]); print(module.compute_source_digest())"
    )
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def test_a_zip_file_with_windows_line_endings_has_the_same_digest(package, tmp_path):
    source = package / "core" / "limits.py"
    source.write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))
    archive = shutil.make_archive(tmp_path / "package", "zip", package.parent)
    assert compute_digest_at(archive) == compute_source_digest()


def test_one_changed_character_changes_the_digest(package):
    source = package / "core" / "limits.py"
    source.write_text(source.read_text().replace("20_000", "20_001"))
    assert compute_digest_at(package.parent) != compute_source_digest()
