"""Finds the Spark session and tells its kind, without importing PySpark."""

import contextlib
import sys
from typing import Any


def is_classic(spark: Any) -> bool:
    """Whether the session has a JVM at hand. Platforms subclass Connect's in modules of their own."""
    return not any(kind.__module__.startswith("pyspark.sql.connect") for kind in type(spark).__mro__)


def active_session() -> Any:
    """Return the running Spark session, if there is one. PySpark is not imported to find out."""
    if (sql := sys.modules.get("pyspark.sql")) is not None:
        with contextlib.suppress(RuntimeError):
            return sql.SparkSession.active()
    return None


def build_hadoop_conf(spark: Any) -> Any:
    """Return the Hadoop settings together with the session's own, as Spark's reader and writer get them."""
    return spark._jsparkSession.sessionState().newHadoopConf()


def setting(spark: Any, key: str) -> str:
    """Return a setting in lower case, or nothing if it is unset or the platform hides it."""
    try:
        return str(spark.conf.get(key)).lower()
    except Exception:
        return ""
