"""Times work, watches its memory, and prints a table's rows."""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from typing import Any

import psutil

HEADER = (
    "| workload | ours, s | peer, s | ratio | target | accuracy, ours / peer | notes |\n" + "|---" * 7 + "|"
)


@dataclass(frozen=True)
class Timed:
    seconds: float
    result: Any


Work = Callable[[], Any]


def timed(work: Work) -> Timed:
    started = time.perf_counter()
    result = work()
    return Timed(time.perf_counter() - started, result)


def alternated(ours: Sequence[Work], peer: Work, runs: int, peer_runs: int) -> list[Timed]:
    """Run ours before and after the peer, so that drift cancels. Return the medians, the peer's last."""
    timings: list[list[Timed]] = [[] for _ in range(len(ours) + 1)]
    for turn in range(runs):
        for own, work in zip(timings, [*ours, *[peer] * (turn < peer_runs)], strict=False):
            own.append(timed(work))
    return [Timed(statistics.median(one.seconds for one in own), own[-1].result) for own in timings]


def report_race(name: str, ours: Work, peer: Work, target: float, stop: Work) -> None:
    """Run each once, and `stop` the peer when it has lost by more than the target."""
    seconds = timed(ours).seconds
    limit = (target + 0.1) * seconds
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(timed, peer)
        if wait([running], limit).done:
            return report(name, seconds, running.result().seconds, target)
        while not wait([running], 1).done:
            stop()
    return report(name, seconds, limit, target, notes="at least: the peer was stopped unfinished")


def report_growth(name: str, small: Work, large: Work) -> None:
    """Set one of our fits against another of ten times the rows, with this process's peak memory in each."""
    peaks = {}

    def watched(work: Work) -> None:
        with ThreadPoolExecutor(1) as pool:
            running, peaks[work] = pool.submit(work), 0
            while not wait([running], 0.1).done:
                peaks[work] = max(peaks[work], psutil.Process().memory_info().rss)
            running.result()

    few, many = alternated([partial(watched, small)], partial(watched, large), 2, 1)
    notes = f"at most 11; driver's Python {peaks[small] / 1e9:.2f} / {peaks[large] / 1e9:.2f} GB"
    report(name, few.seconds, many.seconds, None, notes=notes)


def report(
    name: str, ours: float, peer: float, target: float | None, accuracies: tuple = (), notes: str = ""
) -> None:
    goal = "" if target is None else f"{target}" + ("" if peer / ours >= target else " (missed)")
    shown = " / ".join(f"{100 * accuracy:.1f}" for accuracy in accuracies)
    print(
        f"| {name} | {ours:.2f} | {peer:.2f} | {peer / ours:.1f} | {goal} | {shown} | {notes} |", flush=True
    )
