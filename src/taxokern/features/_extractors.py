"""The table of named features, and the parsing of the `features` argument."""

import os
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from taxokern.exceptions import InputError
from taxokern.features._backbones.catalogue import NAMED
from taxokern.features._backbones.extractor import Backbone
from taxokern.features._classical.extractor import Handcrafted
from taxokern.features._classical.specs import FAST, PAPER, FeatureSpec, read_specs
from taxokern.features._protocol import Extractor

# Specs are kept apart from extractors because all specs are extracted together.
Part = FeatureSpec | Extractor

NAMED_FEATURES: dict[str, Sequence[Part]] = {
    "fast": FAST,
    "paper": PAPER,
    **{short: [Backbone(model.name, family=short)] for short, model in NAMED.items()},
}
_HUB = "hf:"


def extractors_for(features: Any) -> list[Extractor]:
    """Return unfitted extractors: one for all specs, and then the others in the given order."""
    parts = list(_parse(features))
    if not parts:
        message = "features is empty. Give at least one set, such as 'fast'."
        raise InputError(message, option="features")
    specs = list(dict.fromkeys(part for part in parts if isinstance(part, FeatureSpec)))
    others = {part.name: deepcopy(part) for part in parts if not isinstance(part, FeatureSpec)}
    return [Handcrafted(specs), *others.values()] if specs else [*others.values()]


def _parse(features: Any) -> Iterator[Part]:
    if isinstance(features, FeatureSpec):
        yield features
    elif isinstance(features, list | tuple):
        for item in features:
            yield from _parse(item)
    elif isinstance(features, os.PathLike):
        yield from _from_path(os.fspath(features))
    elif isinstance(features, str):
        names = [name.strip() for name in features.split("+")]
        # A path may contain a +, but a file never takes the place of a known name.
        if not all(map(_from_name, names)) and os.path.exists(os.path.expanduser(features)):  # noqa: PTH110, PTH111 (never raise)
            names = [features]
        for name in names:
            yield from _from_name(name) or _from_path(name)
    else:
        raise TypeError(
            f"features must be a name, a path, a FeatureSpec or a list of them; got {features!r}."
        )


def _from_name(text: str) -> Sequence[Part]:
    """Return what `text` names, or nothing if it is not a name."""
    if not text.startswith(_HUB) or text == _HUB:
        return NAMED_FEATURES.get(text, ())
    name = text.removeprefix(_HUB)
    # The first release gave this model's views the same names under either spelling.
    return NAMED_FEATURES["dinov2"] if name == NAMED["dinov2"].name else [Backbone(name)]


def _from_path(name: str) -> Sequence[Part]:
    if name.lower().endswith(".toml"):
        return read_specs(Path(name).expanduser())
    if name and Path(name).expanduser().is_dir():
        return [Backbone(str(Path(name).expanduser().resolve()))]
    raise InputError(
        f"There are no features named {name!r}. Give {', '.join(NAMED_FEATURES)}, hf:NAME, a "
        "model's folder or a .toml file, or several joined by +.",
        option="features",
    )
