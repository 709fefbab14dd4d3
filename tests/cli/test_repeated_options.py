import pytest
from typer.main import get_command

from taxokern.cli._app import app

COMMANDS = get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_no_option_keeps_only_its_last_value(run, name):
    for option in COMMANDS[name].params:
        if option.param_type_name == "option" and not (option.is_flag or option.multiple):
            error = run(name, option.opts[0], "2", option.opts[-1], "3", status=2).err
            assert f"{option.opts[-1]} takes one value, but was given '2', '3'" in error


def test_lists_keep_all_values_and_one_value_may_repeat(run, table):
    table.to_csv("t.csv", index=False)
    twice = "--seed 1 --seed=1 -o m.tk --output m.tk --kernel linear --kernel linear"
    run("fit", "t.csv", *twice.split(), "--drop", "x", "--drop", "y", "-p", "2", "-C", "1")
    table.drop(columns=["x", "y"]).to_csv("new.csv", index=False)
    assert len(run("predict", "m.tk", "new.csv").out.splitlines()) == 61


@pytest.mark.parametrize(
    ("flag", "first", "second"),
    [("--kernel", "t=linear", "t=chi2"), ("--scale", "t=l1", "t=l2"), ("--scale", "l1", "l2")],
)
def test_a_view_takes_one_kernel_and_one_scale(run, table, flag, first, second):
    table.to_csv("t.csv", index=False)
    error = run("fit", "t.csv", flag, first, flag, second, "-o", "m.tk", status=1).err
    assert f"both {first.removeprefix('t=')!r} and {second.removeprefix('t=')!r}" in error
