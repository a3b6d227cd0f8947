"""Shares work among this process's cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(function: Callable[[Any], Result], items: Iterable[Any], n_threads: int) -> list[Result]:
    """Map in order. Kernels release the interpreter's lock, so threads use every core."""
    items = list(items)
    if n_threads == 1 or len(items) <= 1:
        return list(map(function, items))
    pool = ThreadPoolExecutor(n_threads)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
