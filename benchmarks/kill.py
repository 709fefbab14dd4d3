"""Kill `taxokern fit` at random moments while it overwrites a model, and check what is left.

    python benchmarks/kill.py [--kills 20] [--images 60]

The images are generated. Each run is forked from a warm process and starts with an empty cache,
so that the kills fall within the work. Moments are in CPU time, which other load does not shift.
Writing the model is too brief to be hit by chance, so five more kills wait for it.
"""

import argparse
import contextlib
import io
import multiprocessing
import os
import sqlite3
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from PIL import Image

import taxokern
from taxokern import cli
from taxokern.features import FeatureCache
from taxokern.features._classical.extractor import Handcrafted

KILLS_WHILE_SAVING = 5
# A small codebook, so that much of the time goes to extracting and caching.
FEATURES = 'features = [{family = "BoW-S", words = 50, dimensions = 8}, {family = "HoC"}]'


def write_images(folder, count, rng):
    for number in range(count):
        pixels = rng.integers(90, size=(64, 64, 3), dtype=np.uint8)
        pixels[:: 2 + number % 3, :, number % 3] += 160
        (folder / f"class{number % 3}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"class{number % 3}" / f"{number}.png")


def fit(images, model, cache, *options):
    """Run the command, and return the number of images whose features it extracted."""
    arguments = ["fit", images, "-o", model, "--cache", cache, *options]
    arguments += ["--features", images.with_name("features.toml")]
    with (
        mock.patch.object(
            Handcrafted, "count", autospec=True, side_effect=Handcrafted.count
        ) as spy,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as log,
    ):
        try:
            cli.main(list(map(str, arguments)))
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(log.getvalue()) from None
    assert "cache" not in log.getvalue(), log.getvalue()
    return len(spy.call_args_list)


def started(*arguments):
    process = multiprocessing.get_context("fork").Process(target=fit, args=arguments)
    process.start()
    return process


def killed(process, moment, folder):
    """Kill at this CPU time or, for None, once saving starts. Return False if it ended first."""
    clock = psutil.Process(process.pid)
    while process.is_alive():
        if any(folder.glob(".*.part")) if moment is None else sum(clock.cpu_times()[:2]) >= moment:
            process.kill()
        time.sleep(0.002)
    assert process.exitcode in (0, -9)
    return process.exitcode == -9


def entries(cache):
    if not FeatureCache(cache).path.exists():
        return {}
    with contextlib.closing(sqlite3.connect(FeatureCache(cache).path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        if not database.execute("SELECT name FROM sqlite_master").fetchall():
            return {}
        return dict(database.execute("SELECT key, data FROM entries"))


def run(root, n_kills, n_images):
    rng = np.random.default_rng(0)
    images, model, cache = root / "images", root / "out" / "model.tk", root / "cache"
    write_images(images, n_images, rng)
    model.parent.mkdir()
    (root / "features.toml").write_text(FEATURES)
    fit(images, model, cache, "-p", "2")
    old = model.read_bytes()
    FeatureCache(cache).clear()
    fit(images, model, cache)
    new, clean = model.read_bytes(), entries(cache)
    assert old != new

    def fresh_run():
        FeatureCache(cache).clear()
        model.write_bytes(old)
        return started(images, model, cache)

    before = sum(os.times()[2:4])
    fresh_run().join()
    duration = sum(os.times()[2:4]) - before
    print(f"A fit takes {duration:.2f} s of CPU and makes {len(clean)} cache entries.")
    print("killed at  model  drafts  entries  extracted again")

    moments = [*np.sort(rng.random(n_kills)) * duration, *[None] * KILLS_WHILE_SAVING]
    for moment in moments:
        while not killed(fresh_run(), moment, model.parent):
            moment = moment and rng.random() * duration

        taxokern.load(model)
        which = {old: "old", new: "new"}[model.read_bytes()]
        kept, drafts = entries(cache), len(list(model.parent.iterdir())) - 1
        assert kept.items() <= clean.items(), "an entry differs from the clean run's"
        extracted = fit(images, model, cache)
        assert extracted == n_images - max(len(kept) - 1, 0)  # the first entry is the codebooks
        assert (model.read_bytes(), list(model.parent.iterdir())) == (new, [model])
        when = "saving" if moment is None else f"{moment:.2f} s"
        print(f"{when:>9}  {which:>5}  {drafts:6}  {len(kept):7}  {extracted:15}")
    print("No model or entry was damaged. Each rerun wrote the clean model and left no draft.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--images", type=int, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        run(Path(root), options.kills, options.images)


if __name__ == "__main__":
    main()
