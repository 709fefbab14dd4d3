"""Gathers the commands, and turns bad input into a message and an exit status."""

from collections.abc import Sequence
from typing import Annotated

import typer

import taxokern
from taxokern.cli._analyze import analyze
from taxokern.cli._cache import cache
from taxokern.cli._compare import compare
from taxokern.cli._console import notify, reporting, say
from taxokern.cli._demo import demo
from taxokern.cli._evaluate import evaluate
from taxokern.cli._features import features
from taxokern.cli._fit import fit
from taxokern.cli._predict import predict
from taxokern.cli._similar import similar
from taxokern.cli._taxonomy import taxonomy

app = typer.Typer(
    help=taxokern.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, fit, predict, evaluate, compare, analyze, similar, features, taxonomy, cache):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        say(f"taxokern {taxokern.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Options that come before the command."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, by default on `sys.argv`, and exit with its status."""
    try:
        with reporting():
            app(arguments, prog_name="taxokern")
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        notify(f"Error: {_explain(error)}")
        raise SystemExit(1) from None


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory; use fewer rows or views. {error}"
    return str(error)
