"""Loading and running a pretrained model. Importing this module needs the extra `deep`."""

import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch.nn import functional
from transformers import AutoModel
from transformers.image_processing_base import ImageProcessingMixin
from transformers.models.auto.image_processing_auto import AutoImageProcessor
from transformers.utils import logging

from taxokern.exceptions import InputError
from taxokern.features._backbones.hub import download_weights
from taxokern.features._backbones.model_files import network_files
from taxokern.features._backbones.parcel import Parcel

_CPU_BATCH = 4
_GPU_BATCH = 16
_EARLIER_LAYERS = 3
_REGIONS_PER_SIDE = 4
_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"


class Network:
    """A model on its device. Several threads may use it at once.

    With `pooled`, the output of the model's own pooler is among the poolings.
    """

    def __init__(self, name: str, model: Any, device: torch.device, pooled: bool) -> None:
        self.name = name
        self.pooled = pooled
        self.model = model.eval().to(device)
        self.device = device
        self.batch_size = _CPU_BATCH if device.type == "cpu" else _GPU_BATCH
        # A GPU takes one batch at a time, while the other threads decode theirs.
        self._turn = nullcontext() if device.type == "cpu" else threading.Lock()

    @staticmethod
    @contextmanager
    def serial() -> Iterator[None]:
        """Run torch on one thread, so that parallel batches never wait for each other."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)

    def widths(self, preprocessing: dict[str, Any]) -> dict[str, int]:
        """Return the length of each pooling, found by embedding a blank image."""
        blank = np.zeros((preprocessing["height"], preprocessing["width"], 3), np.uint8)
        try:
            with self.serial():
                [record] = self.embed([blank], preprocessing)
            if any(values.ndim != 1 for values in record.values()):
                raise ValueError("its layers are neither tokens nor feature maps")
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.name} does not work as a backbone: {error}. "
                "Choose an image model such as a ViT or a ResNet."
            ) from error
        return {pooling: len(values) for pooling, values in record.items()}

    @torch.inference_mode()
    def embed(
        self, images: Sequence[np.ndarray], preprocessing: dict[str, Any]
    ) -> list[dict[str, np.ndarray]]:
        """Return the poolings of each image. All are uint8 of one shape (height, width, 3)."""
        pixels = pixel_values(images, preprocessing)
        with self._turn, self._full_precision():
            pooled = self._pool(pixels.to(self.device))
            arrays = {name: values.half().cpu().numpy() for name, values in pooled.items()}
        return [{name: array[i] for name, array in arrays.items()} for i in range(len(images))]

    def _full_precision(self) -> AbstractContextManager[Any]:
        """Keep cuDNN from rounding convolutions to TF32, since the CPU shares the same cache."""
        if self.device.type != "cuda":
            return nullcontext()
        return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)

    def _pool(self, pixels: torch.Tensor) -> dict[str, torch.Tensor]:
        output = self.model(pixel_values=pixels, output_hidden_states=True)
        last, earlier = output.last_hidden_state, output.hidden_states[:-1]
        if last.ndim == 4:
            return {**_pool_grid(last), "earlier": earlier[-1].mean((2, 3))}
        if earlier[-1].ndim == 4:  # DINOv3's ConvNeXt ends in a class token and a flattened map
            grid = last[:, 1:].mT.unflatten(2, output.hidden_states[-1].shape[2:])
            return {"class": last[:, 0], **_pool_grid(grid), "earlier": earlier[-1].mean((2, 3))}
        own = {"pooled": output.pooler_output} if self.pooled else {}
        return own | self._pool_tokens(last, earlier, *pixels.shape[2:])

    def _pool_tokens(
        self, last: torch.Tensor, earlier: Sequence[torch.Tensor], height: int, width: int
    ) -> dict[str, torch.Tensor]:
        patch = getattr(self.model.config, "patch_size", None)
        n_patches = (height // patch) * (width // patch) if isinstance(patch, int) else math.inf
        if last.shape[1] <= n_patches:  # no class token; fewer tokens where patches are merged
            return {**_pool_grid(_as_grid(last)), "earlier": self._norm(earlier[-1]).mean(1)}
        class_tokens = torch.stack([layer[:, 0] for layer in earlier[-_EARLIER_LAYERS:]])
        return {
            "class": last[:, 0],
            # Register and distillation tokens stand between the class token and the patches.
            **_pool_grid(_as_grid(last[:, -int(n_patches) :])),
            "earlier": self._norm(class_tokens).mean(0),
        }

    def _norm(self, tokens: torch.Tensor) -> torch.Tensor:
        """Normalise earlier tokens, with the model's final layer norm if its shape fits."""
        norm = getattr(self.model, "layernorm", None)
        if isinstance(norm, torch.nn.LayerNorm) and norm.normalized_shape == tokens.shape[-1:]:
            return norm(tokens)
        return functional.layer_norm(tokens, tokens.shape[-1:])


def pixel_values(images: Sequence[np.ndarray], preprocessing: dict[str, Any]) -> torch.Tensor:
    """Return the model's input, of shape (n_images, 3, height, width)."""
    scale, mean, std = (np.float32(preprocessing[key]) for key in ("scale", "mean", "std"))
    pixels = torch.from_numpy((np.stack(images) * scale - mean) / std).permute(0, 3, 1, 2)
    return pixels.flip(1) if preprocessing["bgr"] else pixels


def _as_grid(tokens: torch.Tensor) -> torch.Tensor:
    """Reshape to (n_images, channels, rows, columns), with one column if there is no square."""
    side = math.isqrt(tokens.shape[1])
    return tokens.mT.unflatten(2, (-1, side if side**2 == tokens.shape[1] else 1))


def _pool_grid(grid: torch.Tensor) -> dict[str, torch.Tensor]:
    # Apple's GPUs cannot pool a grid into regions that do not divide it.
    regions = functional.adaptive_avg_pool2d(grid.cpu() if grid.is_mps else grid, _REGIONS_PER_SIDE)
    return {"mean": grid.mean((2, 3)), "max": grid.amax((2, 3)), "regions": regions.amax((2, 3))}


def load_processor(name: str, revision: str) -> tuple[dict[str, Any], Any]:
    """Return the settings of the model's image processor, with its defaults, and the processor.

    One that is unknown or needs torchvision, as DINOv3's does, is None, with its file's settings.
    """
    with _quiet():
        stated, _ = ImageProcessingMixin.get_image_processor_dict(name, revision=revision)
        try:
            processor = AutoImageProcessor.from_pretrained(
                name, revision=revision, backend="pil", trust_remote_code=False
            )
        except (ImportError, OSError, ValueError):
            return {key: value for key, value in stated.items() if value is not None}, None
    settings = {key: getattr(processor, key, None) for key in [*stated, *vars(processor)]}
    # A step that is None is skipped.
    return {k: v for k, v in settings.items() if v is not None or k.startswith("do_")}, processor


def agrees(processor: Any, preprocessing: dict[str, Any]) -> bool:
    """Return whether `pixel_values` gives what the processor does, for an image of one colour."""
    image = np.full((preprocessing["height"], preprocessing["width"], 3), (40, 130, 220), np.uint8)
    try:
        with _quiet():
            theirs = processor(image, return_tensors="pt")["pixel_values"]
        centre = theirs[..., theirs.shape[-2] // 2, theirs.shape[-1] // 2].float()  # not padding
        return torch.allclose(pixel_values([image], preprocessing)[..., 0, 0], centre, atol=1e-3)
    except (KeyError, RuntimeError, TypeError, ValueError):
        return False


@lru_cache(maxsize=4)
def load_network(name: str, revision: str, device: str, pooled: bool = False) -> Network:
    """Load the model at `revision`, once per process."""
    _find_device(device)  # before a long download
    if not Path(name).is_absolute():
        download_weights(name, revision)
    return _load(name, revision, device, pooled, name)


@lru_cache(maxsize=4)
def network_parcel(name: str, revision: str, device: str, pooled: bool) -> Parcel:
    """Return the model's files for the workers of a cluster. Only they need to have `device`."""
    paths = network_files(name, revision, Path(name).is_absolute())
    files = {path.name: np.fromfile(path, np.uint8) for path in paths}
    key = name, revision, device, pooled
    return Parcel(key, files, partial(_load, *key))


def _load(name: str, revision: str, device: str, pooled: bool, source: str | Path) -> Network:
    """Load the model from a folder or the Hub. Code that comes with it is never run."""
    target = _find_device(device)
    try:
        with _quiet(), _without_conversion():
            model, report = AutoModel.from_pretrained(
                source,
                revision=revision,
                dtype=torch.float32,
                trust_remote_code=False,
                output_loading_info=True,
            )
    except (ImportError, OSError, RuntimeError, SafetensorError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot load the backbone {name}: {cause}") from error
    # Classifiers come without the pooler and the text tower, which are not used.
    tower = "vision_model." if hasattr(model, "vision_model") else ""
    lacking = (key for key in report["missing_keys"] if key.startswith(tower))
    if missing := sorted(key for key in lacking if "pooler" not in key):
        raise InputError(
            f"The backbone {name} lacks {len(missing)} of its weights, such as {missing[0]}. "
            "Its config.json and its weights must come from the same model."
        )
    if getattr(model.config, "mask_ratio", 0):
        raise InputError(f"{name} hides random patches of each image. Choose another backbone.")
    return Network(name, getattr(model, "vision_model", model), target, pooled)


def _find_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda", "mps"):
        raise InputError(
            f"device must be 'cpu', 'cuda', 'cuda:N' or 'mps'; got {name!r}.", option="device"
        )
    if (device.index or 0) >= getattr(torch, device.type).device_count():
        raise InputError(
            f"torch {torch.__version__} finds no device {name!r}. Use 'cpu', or install a build "
            "of torch for your GPU.",
            option="device",
        )
    return device


@contextmanager
def _without_conversion() -> Iterator[None]:
    """Keep transformers from asking the Hub to convert .bin weights, in a public pull request."""
    before = os.environ.get(_NO_CONVERSION)
    os.environ[_NO_CONVERSION] = "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ[_NO_CONVERSION]
        else:
            os.environ[_NO_CONVERSION] = before


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the loading bar, and the report that a classifier's head goes unused."""
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
