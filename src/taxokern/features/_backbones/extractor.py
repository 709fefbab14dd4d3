"""Views from a pretrained image model. Only `torch_network` imports torch."""

import threading
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, TypeVar

import numpy as np

from taxokern._cluster import cluster_map
from taxokern.exceptions import InputError
from taxokern.features._backbones.files import (
    current_revision,
    read_preprocessing,
    require_revision,
)
from taxokern.features._cache import Record
from taxokern.features._images.batches import map_batches
from taxokern.features._protocol import FitOptions, Results
from taxokern.views import Views

if TYPE_CHECKING:
    from taxokern.features._backbones.torch_network import Network

T = TypeVar("T")

_VERSION = 1  # raise it whenever the same model gives other values, so that caches miss

_loading = threading.Lock()
# A worker of a cluster has its own copy of the model, which must be the same.
_require_revision_once = cache(require_revision)


class Backbone:
    """The `Extractor` that pools a pretrained model's output into a few views. It has no weights.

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
    """

    learns_from: Final = "nothing"

    def __init__(self, name: str, family: str | None = None) -> None:
        self.name = name
        self.is_folder = Path(name).is_absolute()
        self.family = family or Path(name).name
        self.revision = ""
        self.preprocessing: dict[str, Any] = {}
        self.widths: dict[str, int] = {}

    @property
    def pretrained(self) -> str:
        return f"Backbone: {self.name}, revision {self.revision}"

    def fit(self, images: Sequence[Any], y: Any, options: FitOptions) -> None:
        """Pin the model's revision, and try it on a blank image so that a wrong one fails now."""
        _require_extra()
        self.revision = current_revision(self.name, self.is_folder)
        self.preprocessing = read_preprocessing(self.name, self.revision, self.is_folder)
        self.widths = self._ask(options.device, lambda network: network.widths(self.preprocessing))

    def fingerprint(self) -> str:
        return f"backbone {_VERSION} {self.revision} {sorted(self.preprocessing.items())}"

    def extract(
        self,
        images: Sequence[Any],
        rows: Sequence[int],
        *,
        n_jobs: int | None = -1,
        device: str = "cpu",
    ) -> Results:
        """Yield for each of `rows` the image's poolings as float16, or why it is unreadable."""
        if len(rows) == 0:
            return
        _require_extra()
        require_revision(self.name, self.revision, self.is_folder)
        from taxokern.features._backbones.torch_network import Network

        def embed(pixels: list[np.ndarray], _: list[int]) -> list[Record]:
            with Network.serial():  # once more, for a worker of a cluster
                return self._network(device).embed(pixels, self.preprocessing)

        # The whole image is stretched: the usual centre crop would lose objects at the edges.
        size = self.preprocessing["width"], self.preprocessing["height"]
        step = self._ask(device, lambda network: network.batch_size)
        with Network.serial():
            resizing = size, self.preprocessing["resample"]
            yield from map_batches(embed, images, rows, step, n_jobs, resizing)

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

    def _network(self, device: str) -> "Network":
        _require_extra()
        from taxokern.features._backbones.torch_network import load_network

        with _loading:
            _require_revision_once(self.name, self.revision, self.is_folder)
            return load_network(self.name, self.revision, device)

    def _ask(self, device: str, question: Callable[["Network"], T]) -> T:
        """Query the network where it runs: with a cluster, this machine need not have `device`."""
        [answer] = cluster_map(lambda _: question(self._network(device)), [None], n_jobs=1)
        return answer


def _require_extra() -> None:
    for package in ("torch", "transformers"):
        if find_spec(package) is None:
            raise InputError(
                f"Pretrained backbones need {package}, which is not installed. In the taxokern "
                'checkout, run: pip install ".[deep]"'
            )
