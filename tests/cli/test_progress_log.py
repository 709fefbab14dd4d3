import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from taxokern._progress import shown_by, track
from taxokern.cli import _console, _displays
from taxokern.cli._displays import Log


@pytest.fixture
def log():
    """A log whose clock moves only in `wait`, which also stands in for its thread."""
    state = SimpleNamespace(now=0.0, lines=[])
    display = Log(state.lines.append, lambda: state.now)
    display.close()

    def wait(seconds):
        state.now += seconds
        display.write_if_due()

    state.wait = wait
    with shown_by(display.track):
        yield state


def test_a_short_run_names_each_kind_of_loop_once(log):
    for _ in range(3):
        for _ in track("ab", "Solving", 2):
            for _ in track("ab", "Reading", 2, minor=True):
                log.wait(2)
    log.wait(100)
    assert log.lines == ["Solving..."]


def test_a_long_loop_gives_its_rate_and_the_time_left(log):
    for _ in track(range(8000), "Extracting", 8000):
        log.wait(1 / 8)
    assert len(log.lines) == 1 + 1000 // 30
    assert log.lines[1] == "Extracting: 239 of 8,000, 8.0 a second, 16 min left"
    assert log.lines[-1] == "Extracting: 7,919 of 8,000, 8.0 a second, 10 s left"


def test_quick_loops_inside_a_long_one_are_shown_with_it(log):
    for _ in track(range(10), "Comparing", 10):
        for _ in range(5):
            for _ in track(range(4), "Solving", 4):
                log.wait(1)
    assert len(log.lines) == 2 + 200 // 30
    assert log.lines[2] == (
        "Comparing: 1 of 10, 20 s each, 3 min left; Solving: 1 of 4, 1.0 a second, 2.0 s left"
    )


def test_quick_loops_that_repeat_for_long_are_shown(log):
    for _ in range(10):
        for _ in track(range(4), "Reading", 4, minor=True):
            log.wait(2)
    assert [line.partition(",")[0] for line in log.lines] == ["Reading: 2 of 4", "Reading: 1 of 4"]


def test_a_step_that_stalls_is_reported_and_raises_the_estimate(log):
    for seconds in track([30, 90, 0], "Fitting", 3):
        log.wait(seconds)
    assert log.lines[1:] == ["Fitting: 0 of 3 after 30 s", "Fitting: 1 of 3, 60 s each, 60 s left"]


def test_an_unknown_total_has_a_rate_but_no_time_left(log):
    for _ in track(range(500), "Reading", None, unit="MB"):
        log.wait(1 / 16)
    assert log.lines[1:] == ["Reading: 479 MB, 16 MB a second"]


def test_a_slow_rate_keeps_its_unit(log):
    for _ in track(range(10), "Downloading", 10, unit="MB"):
        log.wait(4)
    assert log.lines[1:] == ["Downloading: 7 of 10 MB, 0.25 MB a second, 8.0 s left"]


def test_a_loop_that_was_left_early_is_no_longer_shown(log):
    for _ in track(range(9), "Testing", 9):
        break
    log.wait(100)
    assert log.lines == ["Testing..."]


def test_lines_come_while_the_loop_is_held_up(monkeypatch):
    monkeypatch.setattr(_displays, "_WAKE_SECONDS", 0.01)
    now, written = [0.0], threading.Event()
    log = Log(lambda _: written.set(), lambda: now[0])
    with closing(log), shown_by(log.track):
        for _ in track([None], "Fitting", 1, minor=True):
            now[0] = 30
            assert written.wait(30)


def test_the_phases_of_commands_reach_the_log(run, photos, photo_model, table, monkeypatch):
    class EveryStep(Log):
        def track(self, items, loop):
            for item in super().track(items, loop):
                self.write_if_due()
                yield item

    monkeypatch.setattr(_displays, "_SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(_console, "Log", EveryStep)
    monkeypatch.setattr("taxokern.model._predictions._BATCH_IMAGES", 2)
    lines = run("predict", photo_model, photos / "test").err.splitlines()
    for phase in "; Reading images: 1 of 2", "; Extracting features: 1 of 2":
        assert any(
            line.startswith("Predicting batches: 2 of 3") and phase in line for line in lines
        )
    table.to_csv("t.csv", index=False)
    fit = run("fit", "t.csv", "-o", "m.tk", "-p", "2", "-C", "1")
    assert "dinov2" not in fit.out + fit.err
    assert "Predicting batches: 0 after" in run("predict", "m.tk", "t.csv").err


def test_fit_names_the_better_features_once(run, photos):
    result = run("fit", photos, "--split", "train", "-o", "m.tk", "-p", "2", "-C", "10")
    assert (result.out + result.err).count("--features dinov2") == 1
