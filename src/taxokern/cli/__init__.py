"""The `taxokern` command.

Each command imports the library inside its function, so that `--help` does not wait for it.
"""

from taxokern.cli._app import main

__all__ = ["main"]
