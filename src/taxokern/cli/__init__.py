"""The `taxokern` command.

A command parses its options, calls one workflow and prints the result. It imports the workflow
inside its function, so that `--help` does not wait for the numerical libraries.
"""

from taxokern.cli._app import main

__all__ = ["main"]
