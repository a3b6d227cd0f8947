"""Small files are read whole and joined into batches."""

from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_cgdt import CGDTClassifier
from spark_cgdt.spark.read.file_scans import list_data_files
from spark_cgdt.spark.score.writer_options import CAN_WRITE_METADATA
from tests.helpers import fit, mixed_table
from tests.spark.tables import learned, write


@pytest.mark.compat
def test_many_small_files_of_mixed_layouts_are_joined_in_order(spark, place, taking):
    table = mixed_table(3000).drop_columns("w")
    for start in range(0, 3000, 100):
        part = table[start : start + 100]
        part = part.select(part.column_names[::-1]) if start % 700 == 600 else part
        write(
            part,
            place.folder / "in" / f"{start:04}.parquet",
            use_dictionary=start % 500 > 0,
            row_group_size=60,
        )

    with taking("files"):
        model = CGDTClassifier(maxDepth=4).fit_parquet(spark, f"{place.path}/in")
    with taking("files" if CAN_WRITE_METADATA else "spark"):  # timestamps need Spark's version in the footer
        summary = model.score_parquet(spark, f"{place.path}/in", f"{place.path}/out")

    assert learned(model.tree) == learned(fit(table, max_depth=4))
    scored = pa.concat_tables(map(pq.read_table, place.folder.glob("out/*.parquet"))).sort_by("moment")
    assert (
        scored.select(table.column_names).cast(table.schema).to_pylist()
        == table.sort_by("moment").to_pylist()
    )
    assert scored["prediction"].to_pylist() == model.tree.predict(scored).tolist()
    assert summary.class_rows == Counter(scored["prediction"].to_pylist())


@pytest.mark.compat
def test_files_are_listed_in_one_call_to_the_jvm(spark, tmp_path, monkeypatch):
    names = ["a, b.parquet", "c].parquet"]
    for name in names:
        write(pa.table({"x": [1]}), tmp_path / name)
    frame = spark.read.parquet(str(tmp_path))
    monkeypatch.setattr(type(frame), "inputFiles", None)
    assert [path.rpartition("/")[2] for path in list_data_files(frame)] == names
