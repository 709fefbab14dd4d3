"""Views from a pretrained image model, pinned by its files. Only `torch_network` imports torch."""

import hashlib
import json
import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, TypeVar

import numpy as np
from PIL import Image

from taxokern._cluster import cluster_map
from taxokern.exceptions import InputError
from taxokern.features._batches import map_batches
from taxokern.features._cache import Record
from taxokern.features._protocol import FitOptions, Results
from taxokern.views import Views

if TYPE_CHECKING:
    from taxokern.features._backbones.torch_network import Network

T = TypeVar("T")

_VERSION = 1  # raise it whenever the same model gives other values, so that caches miss

_loading = threading.Lock()
_CONFIG = "config.json"
_PREPROCESSOR = "preprocessor_config.json"
_MODEL_FILES = (_CONFIG, _PREPROCESSOR, "*.index.json", "*.safetensors", "pytorch_model*.bin")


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
        self, images: Sequence[Any], rows: Sequence[int], *, n_jobs: int | None, device: str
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


def current_revision(name: str, is_folder: bool) -> str:
    """Return the newest commit of a model on the Hub, or a digest of a folder's model files."""
    if not is_folder:
        return _download(name, _CONFIG, None).parent.name
    for file in (_CONFIG, _PREPROCESSOR):
        if not Path(name, file).is_file():
            raise FileNotFoundError(
                f"There is no {file} in {name}. A backbone's folder holds what save_pretrained "
                "writes for the model and for its image processor."
            )
    digest = hashlib.sha256()
    for pattern in _MODEL_FILES:
        for path in sorted(Path(name).glob(pattern)):
            if not path.name.startswith("."):
                digest.update(os.fsencode(path.name))  # names decide which weights are loaded
                with path.open("rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def require_revision(name: str, revision: str, is_folder: bool) -> None:
    """Check that the model is still available, unchanged, at `revision`."""
    if not is_folder:
        _download(name, _CONFIG, revision)
    elif not Path(name).is_dir():
        raise FileNotFoundError(f"The backbone's folder {name} is gone. Put it back, or fit again.")
    elif current_revision(name, is_folder) != revision:
        raise InputError(
            f"The backbone in {name} has changed since fitting. Restore its files, or fit again."
        )


# A worker of a cluster has its own copy of the model, which must be the same.
_require_revision_once = cache(require_revision)


def read_preprocessing(name: str, revision: str, is_folder: bool) -> dict[str, Any]:
    """Return the input that the model expects: ``(scale * pixels - mean) / std`` at one size."""
    path = Path(name, _PREPROCESSOR) if is_folder else _download(name, _PREPROCESSOR, revision)
    try:
        config = json.loads(path.read_bytes())
        cropped = config.get("do_center_crop") and config.get("crop_size")
        width, height = _sides(cropped or config["size"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"The {_PREPROCESSOR} of {name} is damaged or gives no image size. "
            "Choose an image model such as a ViT or a ResNet."
        ) from error
    normalise = config.get("do_normalize", True)
    return {
        "width": width,
        "height": height,
        "resample": config.get("resample", int(Image.Resampling.BILINEAR)),
        "scale": config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1.0,
        "mean": config.get("image_mean", 0.0) if normalise else 0.0,
        "std": config.get("image_std", 1.0) if normalise else 1.0,
        "bgr": config.get("do_flip_channel_order", False),
    }


def _sides(size: Any) -> tuple[int, int]:
    if isinstance(size, int):
        return size, size
    if size.get("shortest_edge"):
        return size["shortest_edge"], size["shortest_edge"]
    return size["width"], size["height"]


def _download(name: str, file: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    if Path(name).is_dir():  # transformers would load it in place of the Hub's model
        raise InputError(
            f"The folder {Path(name).resolve()} hides the model {name} on the Hugging Face Hub. "
            "Give the folder's path to use it. To use the Hub's, rename it or work elsewhere."
        )
    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except (OSError, ValueError) as error:
        if revision is None or file != _CONFIG:
            raise OSError(
                f"Cannot get the {file} of {name} from the Hugging Face Hub. Check that this is "
                "the name of an image model and that you are online, or give a model's folder."
            ) from error
        raise OSError(
            f"Cannot get revision {revision} of {name}, which was used in fitting, from the "
            "Hugging Face Hub. Check that you are online. If the revision is gone, fit again."
        ) from error
