"""The backbones that have a short name, and run on ONNX Runtime."""

from dataclasses import dataclass
from typing import Any

_SIDE = 224
_POOLINGS = ("mean", "max", "regions", "earlier")


@dataclass(frozen=True)
class Named:
    """A pinned model on the Hugging Face Hub, with all that is needed before it is loaded."""

    name: str
    revision: str
    architecture: str
    width: int
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    @property
    def preprocessing(self) -> dict[str, Any]:
        """What `read_preprocessing` finds in the model's files."""
        colours = {"scale": 1 / 255, "mean": [*self.mean], "std": [*self.std], "bgr": False}
        return {"width": _SIDE, "height": _SIDE, "resample": 3, **colours}

    @property
    def widths(self) -> dict[str, int]:
        own = "pooled" if self.architecture == "siglip" else "class"
        return dict.fromkeys([own, *_POOLINGS], self.width)


NAMED = {
    "dinov2": Named(
        "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "dinov2", 384
    ),
    "dinov2-base": Named(
        "facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415", "dinov2", 768
    ),
    "siglip": Named(
        "google/siglip-base-patch16-224",
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        "siglip",
        768,
        mean=(0.5, 0.5, 0.5),
        std=(0.5, 0.5, 0.5),
    ),
}
