"""The files of any backbone: their revision, and the input that they expect."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from taxokern._messages import warn
from taxokern.exceptions import FallbackWarning, InputError
from taxokern.features._backbones.hub import WEIGHT_FILES, download, download_weights, shards

_CONFIG = "config.json"
_PREPROCESSOR = "preprocessor_config.json"
# Stored models hold a digest of exactly these files.
_MODEL_FILES = (_CONFIG, _PREPROCESSOR, "*.index.json", "*.safetensors", "pytorch_model*.bin")
_FOLDER_ADVICE = (
    "A backbone's folder holds what save_pretrained writes for the model and for its image "
    "processor."
)


def current_revision(name: str, is_folder: bool) -> str:
    """Return the newest commit of a model on the Hub, or a digest of a folder's model files."""
    if not is_folder:
        return download(name, _CONFIG, None).parent.name
    if not Path(name, _CONFIG).is_file():
        raise FileNotFoundError(f"There is no {_CONFIG} in {name}. {_FOLDER_ADVICE}")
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


def network_files(name: str, revision: str, is_folder: bool) -> list[Path]:
    """Return the files from which transformers loads the network: its settings and its weights."""
    if is_folder:
        folder = Path(name)
    else:
        download_weights(name, revision)
        folder = download(name, _CONFIG, revision).parent
    weights = next((file for file in WEIGHT_FILES if (folder / file).is_file()), None)
    files = [weights, *shards(folder / weights)] if weights else []
    return [folder / file for file in (_CONFIG, *files)]


def read_preprocessing(name: str, revision: str, is_folder: bool) -> dict[str, Any]:
    """Return the input that the model expects: ``(scale * pixels - mean) / std`` at one size.

    This needs the extra `deep`: what the files leave out is up to the processor's class.
    """
    from taxokern.features._backbones.torch_network import agrees, load_processor

    _refuse_timm(name, Path(name, _CONFIG) if is_folder else download(name, _CONFIG, revision))
    try:
        settings, processor = load_processor(name, revision)
    except OSError as error:
        advice = "Check that it is an image model, and that you are online."
        raise OSError(
            f"Found no {_PREPROCESSOR} or processor_config.json that can be read in {name}. "
            + (_FOLDER_ADVICE if is_folder else advice)
        ) from error
    try:
        cropped = settings.get("do_center_crop") and settings.get("crop_size")
        width, height = _sides(cropped or settings["size"])
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"The image processor of {name} gives no image size. "
            "Choose an image model such as a ViT or a ResNet."
        ) from error
    resample = int(settings.get("resample", Image.Resampling.BILINEAR))
    preprocessing = {"width": width, "height": height, "resample": resample, **_colours(settings)}
    if processor is None:
        is_sure = not settings.get("do_normalize", True) or {"image_mean", "image_std"} <= {
            *settings
        }
    else:
        is_sure = agrees(processor, preprocessing)
    if not is_sure:
        warn(
            f"The colours may not be scaled as {name} expects, which would cost accuracy: its "
            "image processor has unknown steps, or gives no image_mean and image_std.",
            FallbackWarning,
        )
    return preprocessing


def _refuse_timm(name: str, config: Path) -> None:
    if b'"pretrained_cfg"' in config.read_bytes():
        raise InputError(
            f"{name} is a model of the timm library, which taxokern cannot run. Choose one in the "
            "format of transformers, such as hf:microsoft/resnet-50."
        )


def _colours(settings: dict[str, Any]) -> dict[str, Any]:
    """Fold the processor's steps into one scale, mean and standard deviation."""
    rescale, normalise = settings.get("do_rescale", True), settings.get("do_normalize", True)
    mean = np.asarray(settings.get("image_mean", 0.0) if normalise else 0.0)
    std = np.asarray(settings.get("image_std", 1.0) if normalise else 1.0)
    # EfficientNet can subtract 1 after rescaling, and divide by the deviation a second time.
    if rescale and settings.get("rescale_offset"):
        mean = mean + 1
    if settings.get("include_top"):
        std = std * settings["image_std"]
    return {
        "scale": settings.get("rescale_factor", 1 / 255) if rescale else 1.0,
        "mean": mean.tolist(),
        "std": std.tolist(),
        "bgr": bool(settings.get("do_flip_channel_order")),
    }


def _sides(size: Any) -> tuple[int, int]:
    if isinstance(size, int):
        return size, size
    if size.get("shortest_edge"):
        return size["shortest_edge"], size["shortest_edge"]
    return int(size["width"]), int(size["height"])
