import io
import subprocess
import sys

import pytest

import taxokern
from taxokern._progress import track
from taxokern.cli._console import reporting


@pytest.mark.parametrize("command", [[], ["fit"]])
def test_help_imports_nothing_heavy(command):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "taxokern", *command, "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip().split(".")[0] for line in result.stderr.splitlines()}
    assert "Usage: taxokern" in result.stdout
    assert "typer" in imported
    assert not imported & {"numba", "sklearn", "pandas", "scipy", "numpy"}


def test_version(run):
    assert run("--version").out == f"taxokern {taxokern.__version__}\n"


def test_errors_are_one_plain_line(run):
    result = run("predict", "[/bold]\x1b.tk", "photos", status=1)
    assert result.err == "Error: [/bold]\\x1b.tk: No such file or directory.\n"
    assert not result.out


def test_a_terminal_gets_progress_bars(monkeypatch, capsys):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal)
    with reporting():
        pairs = [(i, j) for i in track([0, 1], "[/outer]", 2) for j in track("a", "inner", 1)]
    assert pairs == [(0, "a"), (1, "a")]
    assert "[/outer]" in terminal.getvalue()
    assert "0/2" in terminal.getvalue()
    assert not capsys.readouterr().out
