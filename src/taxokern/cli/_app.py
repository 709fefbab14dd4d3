"""Gather the commands, and turn an exception into a message and an exit status."""

import _thread
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

import taxokern
from taxokern.cli._check import check
from taxokern.cli._command import Command, Commands, with_flags
from taxokern.cli._console import notify, reporting, say
from taxokern.cli._explain import explain
from taxokern.cli._fit import demo, fit
from taxokern.cli._flags import Debug
from taxokern.cli._label import label
from taxokern.cli._predict import evaluate, predict, similar
from taxokern.cli._prepare import cache, features, taxonomy
from taxokern.cli._select import select
from taxokern.cli._studies import analyze, compare
from taxokern.exceptions import InputError

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Train and use a model": [demo, fit, predict, evaluate, explain, similar],
    "Study your data": [check, compare, analyze, select],
    "Prepare data": [label, features, taxonomy, cache],
}
# Bad input, or something that the machine lacks. Any other exception is a bug in taxokern.
_EXPECTED = (InputError, OSError, MemoryError, ModuleNotFoundError)

app = typer.Typer(
    cls=Commands,
    help=taxokern.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for section, commands in _COMMANDS.items():
    for command in commands:
        app.command(cls=Command, rich_help_panel=section)(with_flags(command))


def _print_version(asked: bool) -> None:
    if asked:
        say(f"taxokern {taxokern.__version__}")
        raise typer.Exit


_VERSION = typer.Option(
    "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
)


@app.callback()
def _options(version: Annotated[bool, _VERSION] = False, debug: Debug = False) -> None:
    """Options that come before the command."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, by default on `sys.argv`, and exit with its status."""
    try:
        with reporting(), _insisting_on_ctrl_c():
            app(arguments, prog_name="taxokern")
    except Exception as error:
        if "--debug" in (sys.argv if arguments is None else arguments):
            raise
        notify(f"Error: {_explain(error)}")
        raise SystemExit(1) from None


@contextmanager
def _insisting_on_ctrl_c() -> Iterator[None]:
    """Repeat a Ctrl-C that lands in a destructor, as of a Dask future, where Python drops it."""
    usual = sys.unraisablehook

    def repeat(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is KeyboardInterrupt:
            threading.Timer(0.1, _thread.interrupt_main).start()  # once this hook has returned
        else:
            usual(dropped)

    sys.unraisablehook = repeat
    try:
        yield
    finally:
        sys.unraisablehook = usual


def _explain(error: Exception) -> str:
    if not isinstance(error, _EXPECTED):
        return (
            "taxokern ran into a bug of its own. Please run the command again with --debug, and "
            f"report the traceback that it prints.\n{type(error).__name__}: {error}"
        )
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory; use fewer rows or views. {error}"
    return str(error)
