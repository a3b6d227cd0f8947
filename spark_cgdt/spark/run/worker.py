"""Tunes the Python worker that a task runs in. None of it changes a result."""

import functools
import gc
import os
import signal
import sys
import threading
import zipimport


@functools.cache
def settle() -> None:
    """Call this after a task, to exempt the libraries from the garbage collection that ends each one."""
    gc.freeze()
    # Older PySparks have each of these reread its archive before every task. Python remakes them at need.
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]
    # An idle worker prints a traceback when Spark stops and closes its Unix socket. This ends it quietly.
    if os.getenv("SPARK_CGDT_OWN_SESSION") and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
