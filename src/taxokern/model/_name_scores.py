"""How well photos match the names of classes, in the space that SigLIP gives images and texts."""

from collections.abc import Iterable

import numpy as np
from sklearn.preprocessing import normalize

from taxokern._messages import listed
from taxokern.exceptions import InputError
from taxokern.features._internal import embed_texts
from taxokern.views import Views

NAME_FEATURES = "siglip"
_VIEW = f"{NAME_FEATURES}-pooled"
PROMPT = "a photo of {}"
_SCALE = 90.0  # from cosines to log-odds


def embed_names(descriptions: Iterable[str], n_jobs: int | None = -1) -> np.ndarray:
    """Return one row of unit length for each class's description."""
    return embed_texts([PROMPT.format(text.replace("_", " ")) for text in descriptions], n_jobs)


def name_scores(X: Views, embeddings: np.ndarray) -> np.ndarray:
    """Return (n_rows, n_names) log-odds, whose softmax is a guess that no label has calibrated."""
    if not isinstance(X, Views) or _VIEW not in X.names:
        found = listed(X.names) if isinstance(X, Views) else "no views"
        raise InputError(
            f"Names are matched with the view {_VIEW!r}, but the data have {found}. Give photos, "
            f"or features that were made with {NAME_FEATURES}.",
            option="--names",
        )
    if not len(X):
        return np.empty((0, len(embeddings)))
    return _SCALE * (normalize(X[_VIEW]) @ embeddings.T).astype(np.float64)
