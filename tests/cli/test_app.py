import io
import subprocess
import sys
import time
from dataclasses import fields

import pytest

import taxokern
from taxokern._progress import track
from taxokern.cli import main
from taxokern.cli._console import reporting
from taxokern.cli._flags import GROUPS
from taxokern.model import Model
from taxokern.workflows import _internal
from taxokern.workflows._internal import Options, flag_of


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


def sections(text):
    """The first word of each entry of a help text, by heading."""
    found = {}
    for heading, *lines in map(str.splitlines, text.split("\n\n")[2:]):
        found[heading] = [line.split()[0] for line in lines if line[2] != " "]
    return found


def test_help_is_grouped_by_purpose(run):
    studies = sections(run("--help").out)["Study your data:"]
    assert studies == ["check", "compare", "analyze", "select"]
    found = sections(run("predict", "--help").out)
    assert found["Arguments:"] == ["MODEL", "DATA"]
    assert {"--split", "--id-column", "--drop"} <= {*found["Reading the data:"]}
    assert not {"--groups", "--label-separator", "--single-label"} & {*found["Reading the data:"]}
    assert found["Running:"] == ["--jobs", "--scheduler"]


@pytest.mark.parametrize(("name", "group"), vars(Options()).items())
def test_each_option_has_exactly_one_flag(name, group):
    assert [flag_of(field.name) for field in fields(group)] == list(GROUPS[name][1])


def test_every_job_can_be_loaded():
    jobs = [name for names in _internal._NAMES.values() for name in names]
    assert [name for name in jobs if not hasattr(_internal, name)] == []
    assert not hasattr(_internal, "no_such_job")


def test_printing_a_taxonomy_imports_no_learner(tmp_path):
    (tmp_path / "tree.txt").write_text("animal > cat\nanimal > dog\n")
    command = [sys.executable, "-X", "importtime", "-m", "taxokern", "taxonomy", "tree.txt"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in result.stderr.splitlines()}
    assert result.stdout.endswith("2 leaves, 1 inner node\n")
    assert not imported & {"numba", "sklearn"}


@pytest.mark.parametrize("error", [ValueError("shapes differ"), KeyError("shapes differ")])
def test_a_bug_is_not_blamed_on_the_input(run, table, monkeypatch, error):
    def broken(*_, **__):
        raise error

    monkeypatch.setattr(Model, "fit", broken)
    table.to_csv("t.csv", index=False)
    fit = ["fit", "t.csv", "-o", "m.tk"]
    message = run(*fit, status=1, bug=True).err
    assert all(part in message for part in ("--debug", type(error).__name__, "shapes differ"))
    assert "Traceback" not in message
    for arguments in ["--debug", *fit], [*fit, "--debug"]:
        with pytest.raises(type(error), match="shapes differ"):
            main(arguments)


def test_debug_shows_the_traceback_of_bad_input_too():
    fit = ["fit", "data", "-o", "m.tk", "--cache", "a", "--no-cache", "--debug"]
    result = subprocess.run(
        [sys.executable, "-m", "taxokern", *fit], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert result.stderr.startswith("Traceback")
    assert "InputError: --cache contradicts --no-cache" in result.stderr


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


def test_ctrl_c_in_a_destructor_still_stops_the_command(monkeypatch):
    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    def work(_):
        Interrupted()
        for _ in range(500):
            time.sleep(0.01)

    monkeypatch.setattr("taxokern.features.FeatureCache.size", work)
    with pytest.raises(SystemExit, match=r"^130$"):
        main(["cache"])
