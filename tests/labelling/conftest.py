import json
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
from PIL import Image

from taxokern import Taxonomy, Views
from taxokern.labelling._checklist import Checklist
from taxokern.labelling._label_file import LabelFile
from taxokern.labelling._photos import Photos
from taxokern.labelling._server import serve
from taxokern.labelling._session import Session

COLOURS = {
    "red": (200, 30, 30),
    "orange": (240, 150, 20),
    "blue": (30, 60, 200),
    "teal": (0, 130, 130),
}
SIZES = {"red": 30, "orange": 16, "blue": 11, "teal": 3}
TREE = Taxonomy.from_paths(["warm > red", "warm > orange", "cold > blue", "cold > teal"])
TRUTH = {f"{c}-{n:02}.png": c for c, size in SIZES.items() for n in range(size)}


def made_up_views(paths):
    """A photo lies near its colour's centre. red-00 and red-01 are copies of each other."""
    rows = []
    for path in paths:
        colour, number = path.stem.replace("red-01", "red-00").split("-")
        code = list(COLOURS).index(colour)
        noise = np.random.default_rng([code, int(number)]).normal(size=24)
        rows.append(noise + 25 * np.eye(24)[code])
    return Views({"made-up": np.array(rows, np.float32)})


@dataclass
class Served:
    """A running server, and a client of its routes."""

    address: str
    labels: Path
    photos: Path
    truth: dict[str, str]

    def request(self, route, body=None, headers=None, base=None):
        """Return the status and the bytes of the reply."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"} | (headers or {})
        request = urllib.request.Request((base or self.address) + route, data, headers)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request
            ) as reply:
                return reply.status, reply.read()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read()

    def call(self, route, body=None, **query):
        status, content = self.request(f"api/{route}?{urlencode(query)}", body)
        assert status == 200, content
        return json.loads(content)

    def answer(self, labels, queue="label", was=(), **more):
        """Send one label, or a list of them, by photo."""
        answers = [
            {"id": name, "labels": [given] if isinstance(given, str) else given, "was": list(was)}
            for name, given in labels.items()
        ]
        return self.call("answers", {"queue": queue, "answers": answers, **more})

    def settled(self):
        """Wait for the background work, and return the state."""
        while (state := self.call("state"))["extracting"] or state["refreshing"]:
            time.sleep(0.01)
        return state


@pytest.fixture
def pile(tmp_path):
    """A folder of 60 plain photos, named as in red-00.png."""
    (folder := tmp_path / "photos").mkdir()
    for name, colour in TRUTH.items():
        Image.new("RGB", (48, 36), COLOURS[colour]).save(folder / name)
    return folder


@pytest.fixture
def start(pile):
    """Starts a server on `pile`, and ends the one before. `extract` stands in for the backbone."""
    with ExitStack() as stack:

        def start(extract=made_up_views, checklist=None, **more):
            stack.close()
            file = LabelFile(pile.with_name("labels.csv"), Photos(pile))
            session = Session(file, extract, checklist or Checklist(taxonomy=TREE), **more)
            stack.enter_context(closing(session))
            return Served(stack.enter_context(serve(session)), file.path, pile, TRUTH)

        yield start


@pytest.fixture
def served(start):
    """A server whose features are ready, with the taxonomy warm/cold and no label file yet."""
    (server := start()).settled()
    return server
