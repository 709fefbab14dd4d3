"""Measure `taxokern label` through its own routes.

    python benchmarks/labelling.py first DATA/butterflies [--seeds 0 1 2]
    python benchmarks/labelling.py whole DATA/butterflies [--seeds 0 1 2] [--names]
    python benchmarks/labelling.py speed
    python benchmarks/labelling.py kills

A simulated person answers every photo of every grid from pile-truth.csv. `first` stops at 210
labels and scores the real model on the test photos, beside one from 210 random photos.
"""

import argparse
import itertools
import json
import multiprocessing
import tempfile
import threading
import time
import urllib.request
import warnings
from collections import Counter
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException
from pathlib import Path

import numpy as np
import pandas as pd

from taxokern import ImageFeatures, Views
from taxokern.datasets import read_dataset
from taxokern.evaluation import evaluate
from taxokern.labelling._checklist import Checklist
from taxokern.labelling._internal import open_session, serve
from taxokern.labelling._label_file import LabelFile
from taxokern.labelling._photos import Photos
from taxokern.labelling._session import Session
from taxokern.model import Model
from taxokern.workflows._options import ImageOptions, LearnerOptions, Options, RunOptions

FIRST_LABELS = 210
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(address, route, body=None):
    data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
    with DIRECT.open(urllib.request.Request(f"{address}api/{route}", data, headers)) as reply:
        return json.load(reply)


def answer(address, labels):
    call(address, "answers", {"answers": [{"id": n, "labels": [c]} for n, c in labels.items()]})


def settle(address):
    while (state := call(address, "state"))["extracting"] or state["refreshing"]:
        time.sleep(0.03)


def simulate(folder, seed, limit=None, names=False):
    """Return the label file and the actions: one for each grid, and for each name that is given."""
    truth = pd.read_csv(folder / "pile-truth.csv", index_col="file")["label"]
    options = Options(
        images=ImageOptions("siglip" if names else "dinov2"),
        learner=LearnerOptions(names=folder / "names.csv" if names else None),
        run=RunOptions(seed),
    )
    actions, left = Counter(), limit or len(truth)
    with tempfile.TemporaryDirectory() as scratch:
        session = open_session(folder / "pile", labels := Path(scratch, "labels.csv"), options)
        with closing(session), serve(session) as address:
            while left:
                settle(address)
                grid = call(address, "grid")
                tiles = grid["photos"][:left]
                ticked = Counter(truth[tile["id"]] for tile in tiles if tile["ticked"])
                right = ticked[grid["label"]] if grid["label"] else max(ticked.values(), default=0)
                actions["grids"] += 1
                actions["corrected"] += ticked.total() - right
                actions["named"] += len(tiles) - ticked.total() + bool(ticked and not grid["label"])
                answer(address, {tile["id"]: truth[tile["id"]] for tile in tiles})
                left -= len(tiles)
        return pd.read_csv(labels, index_col="file")["label"], actions


def first(folder, seeds):
    truth = pd.read_csv(folder / "pile-truth.csv", index_col="file")["label"]
    features, test = ImageFeatures("dinov2"), read_dataset(folder / "test")
    pile = features.fit_transform([folder / "pile" / name for name in truth.index])
    X = features.transform(test.X)
    for seed in seeds:
        chosen, actions = simulate(folder, seed, FIRST_LABELS)
        print(f"Seed {seed}: {actions.total()} actions", flush=True)
        for how, y in (
            ("the page", chosen),
            ("random", truth.sample(FIRST_LABELS, random_state=seed)),
        ):
            rows = truth.index.get_indexer(y.index)
            rest = np.setdiff1d(np.arange(len(pile)), rows)
            model = Model().fit(pile[rows], y.to_numpy(str), unlabelled=pile[rest])
            scores = [
                f"{evaluate(model, X, test.y, prior=prior, unknown_rate=0).scores['accuracy']:.2%}"
                f" with the {prior} prior"
                for prior in ("training", "uniform")
            ]
            print(f"Seed {seed}, {how}: {y.nunique()} species, {', '.join(scores)}", flush=True)


def whole(folder, seeds, names):
    for seed in seeds:
        labels, actions = simulate(folder, seed, names=names)
        print(f"Seed {seed}: {actions.total()} actions for {len(labels)} photos, {dict(actions)}")


def made_up_pile(scratch, n_photos):
    """Return a folder of empty files, as no pixels are read."""
    (folder := Path(scratch, "photos")).mkdir()
    for number in range(n_photos):
        (folder / f"{number}.jpg").touch()
    return folder


def class_of(name):
    return f"class {int(Path(name).stem) % 100}"


@contextmanager
def made_up_server(folder, width):
    """Serve five views of this width, in which 100 classes overlap."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((100, 5 * width), np.float32) / 5

    def extract(paths):
        rows = centres[[int(path.stem) % 100 for path in paths]]
        rows += rng.standard_normal(rows.shape, np.float32)
        return Views({f"view {n}": block for n, block in enumerate(np.hsplit(rows, 5))})

    file = LabelFile(folder.with_name("labels.csv"), Photos(folder))
    with closing(Session(file, extract, Checklist())) as session, serve(session) as address:
        yield address


def speed(n_photos=20_000, n_labels=2000):
    with tempfile.TemporaryDirectory() as scratch:
        folder, seconds = made_up_pile(scratch, n_photos), []
        rows = "".join(f"{n}.jpg,{class_of(str(n))}\n" for n in range(n_labels))
        folder.with_name("labels.csv").write_text(f"file,label\n{rows}")
        with made_up_server(folder, 384) as address:
            settle(address)
            grid = call(address, "grid")
            for _ in range(20):  # without a pause, so the model is being refitted throughout
                start = time.perf_counter()
                answer(address, {tile["id"]: class_of(tile["id"]) for tile in grid["photos"]})
                grid = call(address, "grid")
                seconds.append(time.perf_counter() - start)
    print(f"Answer to next grid: median {np.median(seconds):.2f} s, slowest {max(seconds):.2f} s")


def serve_until_killed(folder, pipe):
    with made_up_server(folder, 8) as address:
        pipe.send(address)
        time.sleep(60)


def kills(n_kills=20):
    context, saved, numbers = multiprocessing.get_context("fork"), {}, itertools.count()
    with tempfile.TemporaryDirectory() as scratch:
        folder, n_lost = made_up_pile(scratch, 3000), 0
        for delay in np.random.default_rng(0).uniform(0.1, 0.4, n_kills):
            ours, theirs = context.Pipe()
            (server := context.Process(target=serve_until_killed, args=(folder, theirs))).start()
            address = ours.recv()
            killer = threading.Timer(delay, server.kill)
            with suppress(OSError, HTTPException):
                while True:
                    batch = {f"{n}.jpg": class_of(str(n)) for n in itertools.islice(numbers, 2)}
                    answer(address, batch)
                    saved |= batch
                    if killer.ident is None:  # only once answers are being saved
                        killer.start()
            killer.join()
            server.join()
            kept = pd.read_csv(folder.with_name("labels.csv"), index_col="file")["label"]
            n_lost += len(saved.items() - kept.to_dict().items())
    print(f"{n_kills} kills, {len(saved)} answers shown as saved, {n_lost} lost")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["first", "whole", "speed", "kills"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--names", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if arguments.what == "first":
        first(arguments.folder, arguments.seeds)
    elif arguments.what == "whole":
        whole(arguments.folder, arguments.seeds, arguments.names)
    else:
        {"speed": speed, "kills": kills}[arguments.what]()


if __name__ == "__main__":
    main()
