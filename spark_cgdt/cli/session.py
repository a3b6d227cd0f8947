"""The Spark session of one command: spark-submit's, a remote one or a quiet local one."""

import contextlib
import os
import pkgutil
import re
import shutil
import signal
import site
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from spark_cgdt.core.errors import CGDTError, ParamError
from spark_cgdt.sessions import active_session
from spark_cgdt.storage.files import local_form

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_LOOPBACK = "127.0.0.1"
_CONNECT_PORT, _CONNECT_SECONDS = 15002, 15
_GRPC_PROXY_VARIABLES = ("grpc_proxy", "https_proxy", "http_proxy")
_GIB = 2**30
# With any of these, a path or the master may mean something other than this machine.
_CLUSTER_VARIABLES = ("HADOOP_CONF_DIR", "MASTER", "PYSPARK_SUBMIT_ARGS", "SPARK_CONF_DIR", "YARN_CONF_DIR")
_CLUSTER_FILES = ("spark-defaults.conf", "spark-env.sh", "core-site.xml", "hive-site.xml")
# Spark 4.1 and later can reach their workers without TCP, which may stall. A socket's path must be short.
_UNIX_SOCKETS = (
    {
        "spark.python.unix.domain.socket.enabled": "true",
        "spark.python.unix.domain.socket.dir": "/tmp",
        "spark.executorEnv.SPARK_CGDT_OWN_SESSION": "1",
    }
    if os.name == "posix" and os.access("/tmp", os.W_OK)
    else {}
)
_GET_JAVA = "Install Java 17 or later (conda install -c conda-forge openjdk=17), or set JAVA_HOME to it."


class SetupError(CGDTError):
    """Spark cannot start here."""


class Session(contextlib.ExitStack):
    """Starts Spark on first use, and on exit stops it if it was not running before."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._submitted = "PYSPARK_GATEWAY_PORT" in os.environ
        self._spark = active_session()
        self.configure(**options)

    def configure(
        self,
        master: str | None = None,
        remote: str | None = None,
        conf: Mapping[str, str] | None = None,
        verbose: bool = False,
    ) -> None:
        """Say how Spark is to start. A session that is running takes just the settings that can change."""
        if master and remote:
            raise ParamError("Give either --master or --remote, not both.")
        if master and not re.match(r"local(\[.+\]|-cluster\[.+\])?$|yarn$|\w+://", master):
            raise ParamError(
                f"--master must be like local[4], yarn, spark://HOST:PORT or k8s://URL, not {master!r}."
            )
        self._conf = {**(conf or {}), **({"spark.master": master} if master else {})}
        self._remote = remote or self._conf.get("spark.remote") or (not master and os.getenv("SPARK_REMOTE"))
        self._verbose = verbose
        for key, value in self._conf.items():
            if self._spark and self._spark.conf.isModifiable(key):
                self.callback(self._spark.conf.set, key, str(self._spark.conf.get(key)))
                self._spark.conf.set(key, value)

    @property
    def is_plainly_local(self) -> bool:
        """Whether Spark is yet to start, and will see just this machine's files and an empty catalog."""
        conf_folder = Path(os.getenv("SPARK_HOME", os.devnull), "conf")
        return not (
            self._spark
            or self._submitted
            or self._remote
            or not _is_local(self._conf.get("spark.master", "local"))
            or any(word in key.lower() for key in self._conf for word in ("hadoop", "catalog", "hive"))
            or any(name in os.environ for name in _CLUSTER_VARIABLES)
            or any((conf_folder / name).exists() for name in _CLUSTER_FILES)
        )

    def spark(self, *preload: str) -> "SparkSession":
        """Return the session. While the JVM starts, import each `module`, and run each `module:function`."""
        if self._spark is None:
            if find_spec("pyspark") is None:
                raise SetupError("PySpark is not installed. Run: pip install pyspark")
            from pyspark.sql import SparkSession

            importing = threading.Thread(target=_preload, args=(preload,), daemon=True)
            importing.start()
            builder = SparkSession.builder
            try:
                self._spark = self._connect(builder) if self._remote else self._start(builder)
            finally:
                importing.join()
        if not self._verbose:
            self._silence_query_logs()
        return self._spark

    def spark_for(self, path: str, *preload: str) -> "SparkSession | None":
        """Return the session if it takes Spark to reach `path`."""
        return self.spark(*preload) if has_scheme(path) or not self.is_plainly_local else None

    def _connect(self, builder: Any) -> "SparkSession":
        _check_reachable(str(self._remote))
        own_server = {"spark.connect.grpc.binding.address": _LOOPBACK, "spark.ui.enabled": "false"}
        own_server |= _UNIX_SOCKETS
        own_server |= {} if self._verbose else {"spark.log.level": "OFF"}
        conf = (own_server if _is_local(str(self._remote)) else {}) | self._conf
        try:
            spark = builder.config(map=conf).remote(self._remote).getOrCreate()
        except ImportError as error:
            raise SetupError(f"{first_line(error)} Run: pip install 'pyspark[connect]'") from error
        except Exception as error:
            raise SetupError(f"Cannot use the Spark Connect server: {first_line(error)}") from error
        self.callback(spark.stop)
        return spark

    def _start(self, builder: Any) -> "SparkSession":
        from pyspark import SparkConf, SparkContext

        interrupt, is_plain = signal.getsignal(signal.SIGINT), self.is_plainly_local
        with self._starting_jvm():
            conf = SparkConf(loadDefaults=False).setAll(list(self._conf.items()))
            if not is_plain:
                # The builder cannot say what spark-submit or spark-defaults.conf set, which our defaults
                # must not override. The JVM can, so it is started first.
                SparkContext._ensure_initialized(conf=conf)
                conf = SparkConf().setAll(conf.getAll())
            self._add_defaults(conf)
            if not is_plain and not self._verbose:
                _set_log_level_early(SparkContext._jvm, conf.get("spark.log.level"))
            spark = builder.config(conf=conf).getOrCreate()
        self.callback(_quietly, spark.stop)
        if threading.current_thread() is threading.main_thread():
            self.callback(signal.signal, signal.SIGINT, interrupt)
            signal.signal(signal.SIGINT, partial(_interrupt, spark) if callable(interrupt) else interrupt)
        return spark

    @contextlib.contextmanager
    def _starting_jvm(self) -> Iterator[None]:
        """Keep the JVM off standard output, and a local one off the screen. Say why it did not start."""
        if not self._submitted:
            _check_java()
        os.environ.setdefault("SPARK_DRIVER_MEMORY", f"{_driver_gib()}g")
        # Spark's scripts look for their home with whichever Python is on the PATH.
        os.environ.setdefault("PYSPARK_DRIVER_PYTHON", sys.executable)
        if is_plain := self.is_plainly_local:
            os.environ.setdefault("SPARK_LOCAL_IP", _LOOPBACK)
        log = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        try:
            with _output_to(log.fileno() if is_plain and not self._verbose else 2):
                yield
        except Exception as error:
            log.seek(0)
            lines = log.read(20_000).decode(errors="replace").splitlines() * ("GATEWAY" in str(error).upper())
            said = " ".join(line for line in lines if not line.startswith(("\t", "WARNING")))[:400]
            too_old = "UnsupportedClassVersion" in said or "Unrecognized option" in said
            remedy = _GET_JAVA if too_old else "Check --master and --conf, and that Java is 17 or later."
            raise SetupError(f"Spark did not start: {said or first_line(error)}\n{remedy}") from error

    def _add_defaults(self, conf: Any) -> None:
        is_local = _is_local(conf.get("spark.master") or "local")
        if not self._submitted:
            conf.set("spark.app.name", self._conf.get("spark.app.name", "spark-cgdt"))
        if "spark.ui.showConsoleProgress" not in self._conf:
            conf.set("spark.ui.showConsoleProgress", "false")
        if not self._verbose:
            # A cluster's warnings say why a job waits. A local failure is reported by the command itself.
            conf.setIfMissing("spark.log.level", "OFF" if is_local else "WARN")
        for key, value in _UNIX_SOCKETS.items():
            conf.setIfMissing(key, value)
        if is_local:
            self._keep_to_this_machine(conf)

    def _keep_to_this_machine(self, conf: Any) -> None:
        """Set what suits a driver that is its own executor, and would harm a cluster."""
        conf.setIfMissing("spark.master", "local[*]")
        conf.setIfMissing("spark.ui.enabled", "false")
        conf.setIfMissing("spark.driver.bindAddress", _LOOPBACK)
        conf.setIfMissing("spark.driver.host", _LOOPBACK)
        if conf.get("spark.sql.catalogImplementation") != "hive":
            folder = self.enter_context(tempfile.TemporaryDirectory(prefix="spark_cgdt-warehouse-"))
            conf.setIfMissing("spark.sql.warehouse.dir", Path(folder).as_uri())
        os.environ["PYSPARK_PYTHON"] = sys.executable
        home = str(Path(__file__).resolve().parents[2])
        if home not in site.getsitepackages():
            paths = (conf.get("spark.executorEnv.PYTHONPATH"), home)
            conf.setExecutorEnv("PYTHONPATH", os.pathsep.join(filter(None, paths)))

    def _silence_query_logs(self) -> None:
        """PySpark 4 logs a failed query, with its stack, besides raising the error."""
        if find_spec("pyspark.logger"):
            from pyspark.logger import PySparkLogger

            for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
                logger = PySparkLogger.getLogger(name)
                self.callback(setattr, logger, "disabled", logger.disabled)
                logger.disabled = True


def has_scheme(path: str) -> bool:
    return local_form(path) != path


def first_line(error: BaseException) -> str:
    """Return what an error says, without the JVM's stack."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    from_java = [line[2:] for line in lines if line.startswith(": ")]
    return (from_java or lines or [type(error).__name__])[0][:500]


def _check_reachable(url: str) -> None:
    """PySpark retries a server that is not there for over ten minutes, without a word."""
    if not url.startswith("sc://") or any(map(os.getenv, _GRPC_PROXY_VARIABLES)):
        return  # a local server is yet to start, and only a proxy may be able to reach another
    try:
        address = urlsplit(url)
        socket.create_connection((address.hostname, address.port or _CONNECT_PORT), _CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        # What follows the host may hold a token.
        server = url.removeprefix("sc://").partition("/")[0].partition(";")[0]
        raise SetupError(f"No Spark Connect server answers at {server}: {error}. Check --remote.") from None


@contextlib.contextmanager
def _output_to(descriptor: int) -> Iterator[None]:
    """Redirect both outputs, so that a process started meanwhile inherits that."""
    saved = {output: os.dup(output) for output in (1, 2)}
    try:
        for output in saved:
            os.dup2(descriptor, output)
        yield
    finally:
        for output, copy in saved.items():
            os.dup2(copy, output)
            os.close(copy)


def _set_log_level_early(jvm: Any, level: str | None) -> None:
    """Spark applies spark.log.level only after its first lines. Failing here merely lets those through."""
    with contextlib.suppress(Exception):
        utils = getattr(getattr(jvm.org.apache.spark.util, "Utils$"), "MODULE$")
        utils.initializeLogIfNecessary(False, True)  # silently, and now: it resets the level
        utils.setLogLevel(jvm.org.apache.logging.log4j.Level.toLevel(level))


def _interrupt(spark: "SparkSession", *_: Any) -> None:
    # PySpark's own handler cancels from this thread, which fails if a call to the JVM is under way in it.
    threading.Thread(target=_quietly, args=(spark.sparkContext.cancelAllJobs,), daemon=True).start()
    raise KeyboardInterrupt


def _quietly(call: Callable[[], None]) -> None:
    # After Ctrl-C or a crash the JVM may be gone already, and that must not hide the real error.
    with contextlib.suppress(Exception):
        call()


def _preload(names: tuple[str, ...]) -> None:
    for name in names:
        # The caller does it again, and so meets any error in its own thread.
        with contextlib.suppress(Exception):
            if callable(found := pkgutil.resolve_name(name)):
                found()


def _is_local(master: str) -> bool:
    return re.fullmatch(r"local(\[.*\])?", master) is not None


def _check_java() -> None:
    home = os.getenv("JAVA_HOME")
    if home and not shutil.which("java", path=os.path.join(home, "bin")):
        raise SetupError(f"JAVA_HOME is {home!r}, which has no bin/java. {_GET_JAVA}")
    if not home and not shutil.which("java"):
        raise SetupError(f"Spark needs Java, and none was found. {_GET_JAVA}")


def _driver_gib() -> int:
    """Return a third of the memory, which leaves the rest to the Python workers."""
    limits = []
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with contextlib.suppress(ValueError, OSError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return max(1, min(30, min(limits, default=6 * _GIB) // (3 * _GIB)))
