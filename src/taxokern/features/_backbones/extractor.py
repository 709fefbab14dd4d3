"""Views from a pretrained image model, pinned by its files. Only `torch_network` imports torch."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Final, TypeVar

import numpy as np

from taxokern._cluster import cluster_map, on_cluster
from taxokern._memory import available_memory, reserve_memory
from taxokern._messages import warn
from taxokern.exceptions import FallbackWarning, InputError
from taxokern.features._backbones import footprint
from taxokern.features._backbones.catalogue import NAMED, Named
from taxokern.features._backbones.model_files import (
    current_revision,
    network_files,
    read_preprocessing,
    require_revision,
)
from taxokern.features._backbones.onnx_network import (
    GraphFile,
    OnnxNetwork,
    graph_parcel,
    open_session,
)
from taxokern.features._batches import map_batches
from taxokern.features._cache import Record
from taxokern.features._protocol import FitOptions, Results
from taxokern.views import Views

T = TypeVar("T")

_VERSION = 1  # raise it whenever the same model gives other values, so that caches miss

_loading = threading.Lock()


class Backbone:
    """The `Extractor` that pools a pretrained model's output into a few views. It has no weights.

    On the CPU, a model that has a short name runs on ONNX Runtime. Anything else needs torch.

    Parameters
    ----------
    name : str
        A model's name on the Hugging Face Hub, or the absolute path of its folder.
    family : str, optional
        The family of the views, with which their names begin. By default the last part of `name`.

    Attributes
    ----------
    revision : str
        After `fit`: the commit on the Hub, or a digest of the folder's files.
    preprocessing : dict
        After `fit`: the model's input size, resampling, and colour scaling.
    widths : dict of str to int
        After `fit`: the number of columns of each pooling.
    precision : {"float32", "int8"}
        After `fit`: that of the network's products.
    """

    learns_from: Final = "nothing"

    def __init__(self, name: str, family: str | None = None) -> None:
        self.name = name
        self.is_folder = Path(name).is_absolute()
        self.family = family or Path(name).name
        self.revision = ""
        self.preprocessing: dict[str, Any] = {}
        self.widths: dict[str, int] = {}
        self.precision = "float32"

    @property
    def named(self) -> Named | None:
        """The model's entry in the catalogue, if it was asked for by its short name."""
        entry = NAMED.get(self.family)
        return entry if entry and entry.name == self.name else None

    @property
    def pretrained(self) -> str:
        return f"Backbone: {self.name}, revision {self.revision}, in {self.precision}"

    def fit(self, images: Sequence[Any], y: Any, options: FitOptions) -> None:
        """Pin the model's revision, and make sure that it can be had, so that it fails now."""
        can_quantize = self.named is not None and options.device == "cpu"
        if options.precision == "int8" and not can_quantize:
            raise InputError(
                f"Only {', '.join(NAMED)} run in int8, and only on the CPU. Leave the precision "
                f"out for {self.name} on {options.device}.",
                option="precision",
            )
        self.precision = "int8" if can_quantize and options.precision != "float32" else "float32"
        if named := self.named:
            self.revision, self.widths = named.revision, named.widths
            self.preprocessing = named.preprocessing
            if graph := self._graph(options.device):
                reserve_memory(footprint.graph_memory(graph, options.n_jobs))
                graph.require()
            else:
                footprint.reserve_for_torch(self.name)
                self._reserve_for_weights(options)
                self._ask(options.device, lambda _: None)
            return
        _require_extra()
        footprint.reserve_for_torch(self.name)
        self.revision = current_revision(self.name, self.is_folder)
        self.preprocessing = read_preprocessing(self.name, self.revision, self.is_folder)
        self._reserve_for_weights(options)
        self.widths = self._ask(options.device, lambda network: network.widths(self.preprocessing))

    def fingerprint(self) -> str:
        text = f"backbone {_VERSION} {self.revision} {sorted(self.preprocessing.items())}"
        if "pooled" in self.widths:  # the same model as hf:NAME has no such view
            text += " pooled"
        return text if self.precision == "float32" else f"{text} {self.precision}"

    def extract(
        self, images: Sequence[Any], rows: Sequence[int], *, n_jobs: int | None, device: str
    ) -> Results:
        """Yield for each of `rows` the image's poolings as float16, or why it is unreadable."""
        if len(rows) == 0:
            return
        if not self._graph(device):
            _require_extra()
            require_revision(self.name, self.revision, self.is_folder)
        elif device != "cpu":
            message = f"{self.family} was fitted in int8, so it runs on the CPU, not on {device}."
            warn(message, FallbackWarning)
        step, serial = self._ask(device, lambda network: (network.batch_size, network.serial))
        network = self._loader(device)

        def embed(pixels: list[np.ndarray], _: list[int]) -> list[Record]:
            with serial():  # once more, for a worker of a cluster
                return network().embed(pixels, self.preprocessing)

        # The whole image is stretched: the usual centre crop would lose objects at the edges.
        size = self.preprocessing["width"], self.preprocessing["height"]
        with serial():
            resizing = size, self.preprocessing["resample"]
            yield from map_batches(embed, images, rows, n_jobs, step, resizing)

    def views(self, records: Sequence[Record | None]) -> Views:
        """Return one view per pooling."""
        blocks = {}
        for pooling, width in self.widths.items():
            block = blocks[f"{self.family}-{pooling}"] = np.zeros((len(records), width), np.float32)
            for row, record in enumerate(records):
                if record is not None:
                    block[row] = record[pooling]
        return Views(
            blocks,
            kernels=dict.fromkeys(blocks, "gaussian"),
            scales=dict.fromkeys(blocks, "l2"),
            families=dict.fromkeys(blocks, self.family),
        )

    def network(self, device: str) -> Any:
        """Return the `OnnxNetwork` or the `Network` on torch. Each is loaded once per process."""
        if graph := self._graph(device):
            with _loading:
                return OnnxNetwork(open_session(graph))
        _require_extra()
        from taxokern.features._backbones.torch_network import load_network

        with _loading:
            return load_network(self.name, self.revision, device, "pooled" in self.widths)

    def _loader(self, device: str) -> Callable[[], Any]:
        """Return a function that gives the network. For a cluster, it brings the files along."""
        if not on_cluster():
            return partial(self.network, device)
        if graph := self._graph(device):
            return graph_parcel(graph).network
        _require_extra()
        from taxokern.features._backbones.torch_network import network_parcel

        return network_parcel(self.name, self.revision, device, "pooled" in self.widths).network

    def _reserve_for_weights(self, options: FitOptions) -> None:
        if math.isfinite(available_memory()):
            files = network_files(self.name, self.revision, self.is_folder)
            size = sum(file.stat().st_size for file in files if file.is_file())
            footprint.reserve_for_weights(self.name, size, options.n_jobs, options.device)

    def _graph(self, device: str) -> GraphFile | None:
        if self.named is None or (device != "cpu" and self.precision == "float32"):
            return None
        return GraphFile(self.named, self.revision, self.precision)

    def _ask(self, device: str, question: Callable[[Any], T]) -> T:
        """Query the network where it runs: with a cluster, this machine need not have `device`."""
        network = self._loader(device)
        [answer] = cluster_map(lambda _: question(network()), [None], n_jobs=1)
        return answer


def _require_extra() -> None:
    for package in ("torch", "transformers"):
        if find_spec(package) is None:
            raise InputError(
                f"Backbones other than {', '.join(NAMED)}, and GPUs, need {package}, which is not "
                'installed. In the taxokern checkout, run: pip install ".[deep]"'
            )
