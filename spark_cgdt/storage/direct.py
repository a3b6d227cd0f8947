"""Lets an executor's Python read parts of a remote file that is too large for Spark to fetch whole.

No secret passes through the driver's Python or a task: each executor finds the keys where its JVM does.
"""

import functools
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa

from spark_cgdt.sessions import build_hadoop_conf

OpenFile = Callable[[str], pa.NativeFile]
Settings = tuple[tuple[str, Any], ...]

_HDFS_KEYS = (
    r"^(dfs\.(nameservices|ha\.namenodes|namenode\.rpc-address|client\.(failover|use\.datanode)|data\.transfer\.prot)"
    r"|hadoop\.(security\.authentication$|rpc\.protection))"
)
# With these providers, S3A uses the keys in its settings or else the ones that pyarrow finds too.
_S3_PROVIDERS = re.compile(r".*\.(Simple|Temporary|Default|Environment|IAMInstance|Instance|WebIdentity)\w*")
_S3_UNSUPPORTED_KEYS = r"^(fs\.s3a\.(proxy\.host|accesspoint\.arn)|.*\.credential\.provider\.path)$"
_S3_SECRETS = {"access_key": "access.key", "secret_key": "secret.key", "session_token": "session.token"}


def build_file_opener(spark: Any, directory: str) -> OpenFile:
    """Return a function that opens the files below `directory`. Raises an error if only Spark can."""
    jvm = spark._jvm
    conf = build_hadoop_conf(spark)
    path = getattr(jvm, "org.apache.hadoop.fs.Path")(f"{directory}/")
    if directory.startswith("viewfs:"):
        path = path.getFileSystem(conf).resolvePath(path)
    scheme, authority, root = re.split(r"^(\w+):(?://([^/]*))?", path.toString().rstrip("/"))[1:]
    if scheme == "hdfs":
        user = getattr(jvm, "org.apache.hadoop.security.UserGroupInformation").getCurrentUser()
        settings = tuple(sorted(conf.getValByRegex(_HDFS_KEYS).items()))
        return partial(
            _open_hdfs_file, f"hdfs://{authority}", user.getShortUserName(), settings, directory, root
        )
    file_system = path.getFileSystem(conf)
    if file_system.getClass().getSimpleName() != "S3AFileSystem":
        raise OSError(f"there is no Python client for {scheme}://")
    conf = file_system.getConf()  # it has the bucket's own settings instead of the general ones
    has_keys = len(conf.getValByRegex(r"^fs\.s3a\.access\.key$")) > 0
    return partial(_open_s3_file, authority, _read_s3_options(conf), has_keys, directory, authority + root)


def _open_hdfs_file(url: str, user: str, settings: Settings, directory: str, root: str, path: str) -> Any:
    client = _connect_to_hdfs(url, user, settings)
    return pa.PythonFile(client.read(root + path.removeprefix(directory)), "r")


@functools.lru_cache(maxsize=4)
def _connect_to_hdfs(url: str, user: str, settings: Settings) -> Any:
    from hdfs_native import Client

    # Without Kerberos a container runs as YARN's own user, while Spark acts as the one who submitted it.
    return Client(url, dict(settings), user=user)


def _read_s3_options(conf: Any) -> Settings:
    providers = conf.getTrimmed("fs.s3a.aws.credentials.provider", "").replace(",", " ").split()
    unsupported = [name for name in providers if not _S3_PROVIDERS.fullmatch(name)]
    if unsupported := [*unsupported, *conf.getValByRegex(_S3_UNSUPPORTED_KEYS).keySet()]:
        raise OSError(f"S3A is configured with {unsupported[0]}")
    endpoint = conf.getTrimmed("fs.s3a.endpoint", "")
    return (
        ("region", conf.getTrimmed("fs.s3a.endpoint.region", "") or None),
        ("scheme", "https" if conf.getBoolean("fs.s3a.connection.ssl.enabled", True) else "http"),
        ("endpoint_override", None if endpoint in ("", "s3.amazonaws.com") else endpoint),
    )


def _open_s3_file(
    bucket: str, options: Settings, has_keys: bool, directory: str, root: str, path: str
) -> Any:
    keys = _read_s3_keys(bucket) if has_keys else ()
    return _connect_to_s3(bucket, options + keys).open_input_file(root + path.removeprefix(directory))


def _read_s3_keys(bucket: str) -> Settings:
    """Spark passes `spark.hadoop.*` settings to every task. Other keys are in the node's core-site.xml."""
    from pyspark import TaskContext

    context: Any = TaskContext.get()
    site_file = Path(os.getenv("HADOOP_CONF_DIR", os.devnull), "core-site.xml")
    entries = ElementTree.parse(site_file).findall("property") if site_file.is_file() else []
    site = {entry.findtext("name"): entry.findtext("value") for entry in entries}
    for prefix in (f"fs.s3a.bucket.{bucket}.", "fs.s3a."):
        keys = {
            option: context.getLocalProperty(f"spark.hadoop.{prefix}{key}") or site.get(prefix + key)
            for option, key in _S3_SECRETS.items()
        }
        if keys["access_key"]:
            return tuple(keys.items())
    raise OSError("the S3 keys are in neither spark.hadoop.* nor this node's core-site.xml")


@functools.lru_cache(maxsize=4)
def _connect_to_s3(bucket: str, options: Settings) -> Any:
    from pyarrow.fs import S3FileSystem, resolve_s3_region

    arguments = dict(options)
    if arguments["region"] is None:
        arguments["region"] = "us-east-1" if arguments["endpoint_override"] else resolve_s3_region(bucket)
    return S3FileSystem(**arguments)
