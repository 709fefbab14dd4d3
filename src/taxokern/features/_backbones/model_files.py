"""The files of any backbone: their revision, and the input that they expect."""

import hashlib
import json
import os
from functools import cache
from pathlib import Path
from typing import Any

from PIL import Image

from taxokern.exceptions import InputError
from taxokern.features._backbones.hub import download

_CONFIG = "config.json"
_PREPROCESSOR = "preprocessor_config.json"
_MODEL_FILES = (_CONFIG, _PREPROCESSOR, "*.index.json", "*.safetensors", "pytorch_model*.bin")


def current_revision(name: str, is_folder: bool) -> str:
    """Return the newest commit of a model on the Hub, or a digest of a folder's model files."""
    if not is_folder:
        return download(name, _CONFIG, None).parent.name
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
        download(name, _CONFIG, revision)
    elif not Path(name).is_dir():
        raise FileNotFoundError(f"The backbone's folder {name} is gone. Put it back, or fit again.")
    elif current_revision(name, is_folder) != revision:
        raise InputError(
            f"The backbone in {name} has changed since fitting. Restore its files, or fit again."
        )


# A worker of a cluster has its own copy of the model, which must be the same.
require_revision_once = cache(require_revision)


def read_preprocessing(name: str, revision: str, is_folder: bool) -> dict[str, Any]:
    """Return the input that the model expects: ``(scale * pixels - mean) / std`` at one size."""
    path = Path(name, _PREPROCESSOR) if is_folder else download(name, _PREPROCESSOR, revision)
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
