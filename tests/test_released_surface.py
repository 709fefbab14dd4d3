"""Every released name, argument, attribute, command, flag and choice remains. Additions pass."""

import json
import runpy
from pathlib import Path

import pytest

import taxokern

ROOT = Path(__file__).parents[1]
SNAPSHOTS = sorted(ROOT.glob("tests/fixtures/surface-*.json"))


def breaking_changes(released, current):
    """Yield a sentence for each difference that would break a program written for `released`."""
    for path, before in released.items():
        if (now := current.get(path)) is None:
            yield f"{path} is gone"
            continue
        yield from (f"{path} has lost {name}" for name in before if name not in now)
        for name, form in now.items() if isinstance(now, dict) else ():
            if before.get(name) == form.replace("values=", "value="):  # it may now be repeated
                continue
            if name not in before:
                if "=" not in form:
                    yield f"{path} now requires {name}"
            elif before[name] not in (form, form.partition("=")[0]):  # it may gain a default
                yield f"{path} has changed {name} from {before[name]} to {form}"


def test_the_released_surface_is_kept():
    current = runpy.run_path(str(ROOT / "scripts" / "make_surface_snapshot.py"))["surface"]()
    assert SNAPSHOTS
    for snapshot in SNAPSHOTS:
        released = json.loads(snapshot.read_text("utf-8"))
        assert list(breaking_changes(released, current)) == []
        for name in released.get("taxokern", []):
            assert getattr(taxokern, name).__name__ == name


def test_a_flag_may_become_repeatable_but_not_the_reverse():
    once, repeated = ({"$ fit": {"--labels": form}} for form in ("value=None", "values=None"))
    assert list(breaking_changes(once, repeated)) == []
    assert len(list(breaking_changes(repeated, once))) == 1


def test_a_lost_choice_is_reported():
    released, current = ({"$ taxokern fit --method": names} for names in (["mkl", "tom"], ["mkl"]))
    assert list(breaking_changes(released, current)) == ["$ taxokern fit --method has lost tom"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"g()": {"x": "0"}, "C": ["a_", "b_"]}, []),
        ({"f()": {"X": "0=None", "p": "1=2", "q": "2=3", "r": "keyword=4"}}, []),
        ({"C": []}, ["C has lost a_"]),
        ({"f()": None}, ["f() is gone"]),
        ({"f()": {"X": "0", "norm": "1=2"}}, ["f() has lost p"]),
        ({"f()": {"X": "0", "p": "1=3"}}, ["f() has changed p from 1=2 to 1=3"]),
        ({"f()": {"X": "0", "p": "1"}}, ["f() has changed p from 1=2 to 1"]),
        ({"f()": {"X": "0", "p": "keyword=2"}}, ["f() has changed p from 1=2 to keyword=2"]),
        ({"f()": {"X": "0", "p": "1=2", "q": "keyword"}}, ["f() now requires q"]),
    ],
)
def test_only_breaking_changes_are_reported(change, expected):
    released = {"C": ["a_"], "f()": {"X": "0", "p": "1=2"}}
    assert list(breaking_changes(released, released | change)) == expected
