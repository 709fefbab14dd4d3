"""Kill `taxokern fit` at random moments while it overwrites a model, and look at what is left.

    python benchmarks/kill.py [--kills 20] [--images 24]

The images are generated. Each run is forked from a warm process and starts with an empty cache,
so that the kills fall within the work. Writing the model takes too little of that time to be hit
by chance, so five more kills wait for it. It needs a system with fork.
"""

import argparse
import contextlib
import io
import multiprocessing
import sqlite3
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

import taxokern
from taxokern import cli
from taxokern.features import FeatureCache, _handcrafted

KILLS_WHILE_SAVING = 5


def write_images(folder, count, rng):
    for number in range(count):
        pixels = rng.integers(90, size=(64, 64, 3), dtype=np.uint8)
        pixels[:: 2 + number % 3, :, number % 3] += 160
        (folder / f"class{number % 3}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"class{number % 3}" / f"{number}.png")


def fit(images, model, cache, *options):
    """Run the command, and return the number of images whose features it extracted."""
    arguments = ["fit", images, "-o", model, "--cache", cache, *options]
    with (
        mock.patch.object(_handcrafted, "count_features", wraps=_handcrafted.count_features) as spy,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as log,
    ):
        try:
            cli.main(list(map(str, arguments)))
        except SystemExit as stop:
            assert not stop.code, log.getvalue()
    assert "cache" not in log.getvalue(), log.getvalue()
    return len(spy.call_args_list)


def started(*arguments):
    process = multiprocessing.get_context("fork").Process(target=fit, args=arguments)
    process.start()
    return process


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
    fit(images, model, cache, "-p", "2")
    old = model.read_bytes()
    FeatureCache(cache).clear()
    fit(images, model, cache)
    new, clean = model.read_bytes(), entries(cache)
    assert old != new

    durations = []
    for _ in range(2):
        FeatureCache(cache).clear()
        start = time.perf_counter()
        started(images, model, cache).join()
        durations.append(time.perf_counter() - start)
    print(f"A fit takes {min(durations):.2f} s and makes {len(clean)} cache entries.")
    print("killed at  model  drafts  entries  extracted again")

    moments = [*np.sort(rng.random(n_kills)) * min(durations), *[None] * KILLS_WHILE_SAVING]
    for moment in moments:
        FeatureCache(cache).clear()
        model.write_bytes(old)
        process = started(images, model, cache)
        process.join(moment or 0)
        while moment is None and process.is_alive() and not any(model.parent.glob(".*.part")):
            time.sleep(0.001)
        process.kill()
        process.join()

        taxokern.load(model)
        which = {old: "old", new: "new"}[model.read_bytes()]
        kept, drafts = entries(cache), len(list(model.parent.iterdir())) - 1
        assert kept.items() <= clean.items(), "an entry differs from the clean run's"
        extracted = fit(images, model, cache)
        assert extracted == n_images - max(len(kept) - 1, 0)  # the first entry is the codebooks
        assert (model.read_bytes(), list(model.parent.iterdir())) == (new, [model])
        when = "finished" if not process.exitcode else f"{moment:.2f} s" if moment else "saving"
        print(f"{when:>9}  {which:>5}  {drafts:6}  {len(kept):7}  {extracted:15}")
    print("No model or entry was damaged. Each rerun wrote the clean model and left no draft.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--images", type=int, default=24)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        run(Path(root), options.kills, options.images)


if __name__ == "__main__":
    main()
