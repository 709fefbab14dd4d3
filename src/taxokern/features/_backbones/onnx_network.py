"""Running a named backbone on ONNX Runtime, from a graph that is built once into the cache."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from taxokern._messages import warn
from taxokern._progress import track
from taxokern.exceptions import FallbackWarning
from taxokern.features._backbones.catalogue import Named
from taxokern.features._backbones.hub import download
from taxokern.features._backbones.parcel import Parcel
from taxokern.features._cache import Record, networks_folder
from taxokern.files._internal import atomic_write

_GRAPH_VERSION = 1  # raise it whenever a graph is built in another way
_REGIONS_PER_SIDE = 4

Session = Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]


@dataclass(frozen=True)
class GraphFile:
    """One tower of a named model. `precision` is "int8" or "float32", or "text" for that tower."""

    model: Named
    revision: str
    precision: str

    @property
    def path(self) -> Path:
        name = f"{Path(self.model.name).name}-{self.revision[:12]}-{self.precision}"
        return networks_folder() / f"{name}-{_GRAPH_VERSION}.onnx"

    def require(self) -> None:
        """Download the weights now, unless the graph has been built."""
        if not os.access(self.path, os.R_OK):
            self._weights()

    def build(self) -> bytes:
        """Return the graph, and keep it in the cache."""
        from taxokern.features._backbones import architectures

        weights = self._weights()
        for _ in track([None], f"Preparing {self.model.name}, once", 1):
            if self.precision == "text":
                graph = architectures.siglip_text(weights)
            else:
                make = getattr(architectures, self.model.architecture)
                graph = make(weights, self.model.preprocessing, int8=self.precision == "int8")
        content = graph.SerializeToString()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(self.path) as file:
                file.write(content)
        except OSError as error:
            reason = getattr(error.__cause__, "strerror", None) or error.strerror or error
            warn(
                f"Cannot keep the network in {self.path.parent} ({reason}), so every run prepares "
                "it again. Set TAXOKERN_CACHE to a folder that you can write to.",
                FallbackWarning,
            )
        return content

    def _weights(self) -> Path:
        return download(self.model.name, "model.safetensors", self.revision)


@lru_cache(maxsize=3)
def open_session(graph: GraphFile) -> Session:
    """Return a function from the graph's inputs to its outputs. Threads may call it at once."""
    return _opened(graph)[0]


@lru_cache(maxsize=3)
def graph_parcel(graph: GraphFile) -> Parcel:
    """Return the graph for the workers of a cluster, having checked here that it opens."""
    _, source = _opened(graph)
    content = np.frombuffer(source.read_bytes() if isinstance(source, Path) else source, np.uint8)
    return Parcel(graph, {"graph": content}, lambda at: OnnxNetwork(_session(at / "graph")))


def _opened(graph: GraphFile) -> tuple[Session, Path | bytes]:
    """Return a session, and the file or the bytes that it came from."""
    try:
        return _session(graph.path), graph.path
    except Exception:  # absent, unreadable or damaged: its errors have no other common base
        content = graph.build()
        return _session(content), content


def _session(source: Path | bytes) -> Session:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a photo on each core is faster than all cores on one
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


class OnnxNetwork:
    """Has the methods of the `Network` that runs on torch."""

    batch_size = None  # Each photo is run alone, so that its 8-bit scales are its own.

    def __init__(self, session: Session) -> None:
        self.run = session

    @staticmethod
    @contextmanager
    def serial() -> Iterator[None]:
        yield

    def embed(self, images: Sequence[np.ndarray], preprocessing: dict[str, Any]) -> list[Record]:
        """Return the poolings of each image. All are uint8 of one shape (height, width, 3)."""
        return [self._embed_one(image) for image in images]

    def _embed_one(self, image: np.ndarray) -> Record:
        outputs = self.run({"pixels": image})
        (patches,) = outputs.pop("patches")
        pooled = {name: values[0, 0] for name, values in outputs.items()} | _pool_patches(patches)
        return {name: values.astype(np.float16) for name, values in pooled.items()}


def _pool_patches(patches: np.ndarray) -> Record:
    """Return the mean and the maximum of a square of patches, and the maximum of its regions."""
    side = math.isqrt(len(patches))
    grid = patches.reshape(side, side, -1)
    # Regions overlap where they do not divide the grid, as in adaptive pooling.
    spans = [
        slice(n * side // _REGIONS_PER_SIDE, -(-(n + 1) * side // _REGIONS_PER_SIDE))
        for n in range(_REGIONS_PER_SIDE)
    ]
    regions = [grid[rows, columns].mean(axis=(0, 1)) for rows in spans for columns in spans]
    return {"mean": grid.mean((0, 1)), "max": grid.max((0, 1)), "regions": np.max(regions, 0)}
