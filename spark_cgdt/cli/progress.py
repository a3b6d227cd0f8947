"""Tells the user what a command is doing, on standard error: a bar on a terminal, log lines elsewhere."""

import contextlib
import logging
import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, TextIO

from spark_cgdt.export.printing import printable

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

    from spark_cgdt.core.grow.observer import Step


class Progress(logging.Handler):
    """Also shows what the package logs."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._bar: Bar | None = None
        self._all_rows = 0

    @contextlib.contextmanager
    def shown(self) -> Iterator["Progress"]:
        logger = logging.getLogger("spark_cgdt")
        with contextlib.ExitStack() as stack:
            if sys.stderr.isatty():
                # A descriptor of its own, as standard error is turned aside while the JVM starts.
                screen = stack.enter_context(
                    open(os.dup(2), "w", encoding=sys.stderr.encoding, errors="replace")
                )
                self._bar = stack.enter_context(_make_bar(screen))
            stack.callback(logger.setLevel, logger.level)
            stack.callback(logger.removeHandler, self)
            logger.setLevel(logging.INFO)
            logger.addHandler(self)
            yield self

    def stage(self, text: str) -> None:
        """Say what has begun."""
        if self._bar:
            self._bar.update(self._bar.task_ids[0], description=printable(text))
        else:
            self.note(text)

    def note(self, text: str) -> None:
        """Say something that stays on the screen."""
        if self._bar:
            self._bar.console.out(printable(text), highlight=False)
        else:
            print(time.strftime("%H:%M:%S"), printable(text), file=sys.stderr, flush=True)

    def step(self, step: "Step") -> None:
        """Report a step of a fit. The bar is the share of trees done, or of rows that have reached a leaf."""
        self.stage(str(step))
        self._all_rows = max(self._all_rows, step.rows)
        if self._bar and step.n_trees:
            self._bar.update(self._bar.task_ids[0], total=step.n_trees, completed=step.trees_done)
        elif self._bar and step.open_nodes:
            self._bar.update(
                self._bar.task_ids[0], total=self._all_rows, completed=self._all_rows - step.rows
            )

    def emit(self, record: logging.LogRecord) -> None:
        self.note(record.getMessage())


def _make_bar(screen: TextIO) -> "Bar":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.BarColumn(bar_width=20),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(file=screen),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("starting", total=None)
    return bar
