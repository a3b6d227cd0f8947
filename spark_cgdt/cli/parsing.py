"""The `spark-cgdt` command. It imports the engine only once it has work for it, so help comes at once."""

import contextlib
import io
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import click

from spark_cgdt import __version__
from spark_cgdt.cli import commands, config
from spark_cgdt.cli.failures import explain, follows_interrupt
from spark_cgdt.cli.options import COMMANDS, PAIRS, SPARK, Option, options_of
from spark_cgdt.cli.progress import Progress
from spark_cgdt.cli.session import Session
from spark_cgdt.core.errors import ParamError
from spark_cgdt.export.printing import printable
from spark_cgdt.spark.read.csv.options import SWITCH

MISTAKE, INTERRUPTED = 2, 130
_MODEL_AS_ARGUMENT = ("show", "export")


class _Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {param.name: param.get_help_record(ctx) for param in self.get_params(ctx)}
        for heading, options in COMMANDS[str(self.name)].items():
            names = [option.name for option in options] + ["config"] * (heading == "Options")
            with formatter.section(heading):
                formatter.write_dl([record for name in names if (record := records.get(name))])


def _flag(option: Option) -> click.Option:
    if option.accepts is SWITCH:
        return click.Option([f"{option.flag}/--no-{option.flag[2:]}"], default=None, help=option.doc)
    aliases = ["--" + alias.replace("_", "-") for alias in option.aliases]
    return click.Option(
        [option.name, option.flag, *aliases],
        metavar=option.metavar,
        multiple=option.accepts is PAIRS,
        help=option.doc,
    )


def _command(name: str) -> click.Command:
    params: list[click.Parameter] = [*map(_flag, options_of(name))]
    if params:
        params.append(
            click.Option(["--config"], metavar="FILE", help="A TOML file of these options. Flags win.")
        )
    if name in _MODEL_AS_ARGUMENT:
        params.append(click.Argument(["model_argument"], metavar="MODEL", required=False))
    doc = getattr(commands, name).__doc__ or ""
    return _Command(
        name, params=params, callback=partial(_run, name), help=doc, short_help=doc.partition("\n")[0]
    )


def _group() -> click.Group:
    group = click.Group(
        "spark-cgdt",
        [_command(name) for name in COMMANDS],
        help="Train decision trees and forests on Spark, and score, evaluate and export them.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    return click.version_option(__version__, prog_name="spark-cgdt")(group)


def _checked_flags(command: str, given: dict[str, Any]) -> dict[str, Any]:
    if argument := given.get("model_argument"):
        if given["model"]:
            raise ParamError("The model is named twice. Leave out --model.")
        given = {**given, "model": argument}
    flags = {}
    for option in options_of(command):
        value = given[option.name]
        if value not in (None, ()):
            flags[option.name] = (
                option.of_text(value) if isinstance(value, str) else option.accepts.check(value, option.flag)
            )
    return flags


def _run(command: str, **given: Any) -> int:
    verbose = bool(given.get("verbose"))
    try:
        flags, path = _checked_flags(command, given), given.get("config")
        with contextlib.ExitStack() as stack:
            session = stack.enter_context(Session(**config.chosen(flags, SPARK)))
            from_file = (
                config.parse_config(commands.read_config(path, session), command, path) if path else {}
            )
            settings = config.merge(command, from_file, flags)
            session.configure(**config.chosen(settings, SPARK))
            if not (verbose := settings.get("verbose", False)):
                stack.enter_context(_quiet_libraries())
            with Progress().shown() as progress:
                result = getattr(commands, command)(settings, session, progress)
            _print(result)
    except Exception as error:
        if follows_interrupt(error):
            raise KeyboardInterrupt from None
        if (message := explain(error)) is None:
            raise
        if verbose:
            traceback.print_exc()
        print("Error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
        return MISTAKE
    return 0


@contextlib.contextmanager
def _quiet_libraries() -> Iterator[None]:
    # Py4J logs an interrupt, with its traceback, to the root logger, which prints if it has no handler.
    handler = logging.NullHandler()
    logging.getLogger().addHandler(handler)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            yield
        finally:
            logging.getLogger().removeHandler(handler)


def _print(result: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Exports declare UTF-8, and a narrower encoding would fail on a label after all the work is done.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        print(result, end="" if result.endswith("\n") else "\n", flush=True)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    try:
        return _group().main(arguments, "spark-cgdt", standalone_mode=False, windows_expand_args=False)
    except click.ClickException as error:
        error.show()
        return MISTAKE
    except (click.Abort, KeyboardInterrupt):
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
