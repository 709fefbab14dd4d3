"""From the `features` argument to extractors."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from taxokern.exceptions import InputError
from taxokern.features._backbones.extractor import Backbone
from taxokern.features._classical.extractor import Handcrafted
from taxokern.features._classical.specs import FEATURE_SETS, FeatureSpec, specs_from

Extractor = Handcrafted | Backbone

_BACKBONES = {"dinov2": "facebook/dinov2-small"}
_HUB = "hf:"


def extractors_for(features: Any) -> list[Extractor]:
    """Unfitted extractors: one for all hand-crafted features, and then one for each backbone."""
    parts = list(dict.fromkeys(_parts(features)))
    if not parts:
        raise InputError("features is empty. Give at least one set, such as 'fast'.")
    specs = tuple(part for part in parts if isinstance(part, FeatureSpec))
    backbones = [Backbone(part) for part in parts if isinstance(part, str)]
    return [Handcrafted(specs), *backbones] if specs else [*backbones]


def _parts(features: Any) -> Iterator[FeatureSpec | str]:
    """Specs, and the names or folders of backbones."""
    if isinstance(features, FeatureSpec):
        yield features
    elif isinstance(features, list | tuple):
        for item in features:
            yield from _parts(item)
    elif isinstance(features, os.PathLike):
        yield from _at_path(os.fspath(features))
    elif isinstance(features, str):
        names = [name.strip() for name in features.split("+")]
        # A path may hold a +, but no file stands in for the names of sets.
        if not all(map(_is_name, names)) and os.path.exists(os.path.expanduser(features)):  # noqa: PTH110, PTH111 (never raise)
            names = [features]
        for name in names:
            yield from _named(name) if _is_name(name) else _at_path(name)
    else:
        raise TypeError(
            f"features must be a name, a path, a FeatureSpec or a list of them; got {features!r}."
        )


def _is_name(text: str) -> bool:
    return text in FEATURE_SETS or text in _BACKBONES or (text.startswith(_HUB) and text != _HUB)


def _named(name: str) -> Sequence[FeatureSpec | str]:
    if name in FEATURE_SETS:
        return specs_from(name)
    return [_BACKBONES.get(name, name.removeprefix(_HUB))]


def _at_path(name: str) -> Sequence[FeatureSpec | str]:
    if name.lower().endswith(".toml"):
        return specs_from(Path(name).expanduser())
    if name and Path(name).expanduser().is_dir():
        return [str(Path(name).expanduser().resolve())]
    raise InputError(
        f"There are no features named {name!r}. Give {', '.join([*FEATURE_SETS, *_BACKBONES])}, "
        "hf:NAME, a model's folder or a .toml file, or several joined by +."
    )
