"""A pretrained model's files, on the Hugging Face Hub or in a folder."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from PIL import Image

from taxokern.exceptions import InputError

_CONFIG = "config.json"
_PREPROCESSOR = "preprocessor_config.json"
_MODEL_FILES = (_CONFIG, _PREPROCESSOR, "*.index.json", "*.safetensors", "pytorch_model*.bin")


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
