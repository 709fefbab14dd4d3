"""What `ImageFeatures` needs from an extractor."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from taxokern.features._cache import Record, Store
from taxokern.features._images import UnreadableImageError
from taxokern.views import Views

Results = Generator[Record | UnreadableImageError, None, None]


@dataclass(frozen=True)
class FitOptions:
    """The settings of `ImageFeatures`, with a drawn seed and the open cache."""

    seed: int = 0
    on_error: str = "raise"
    n_jobs: int | None = -1
    device: str = "cpu"
    store: Store = field(default_factory=Store)
    precision: str = "auto"


class Extractor(Protocol):
    """Turns each image into a record of arrays, which the cache keeps, and records into views."""

    name: str  # Of several extractors with one name, only one is used.

    @property
    def learns_from(self) -> Literal["nothing", "images", "labels"]:
        """How much of the training data `fit` uses."""

    @property
    def pretrained(self) -> str | None:
        """A line that tells the user which pretrained model is used, if any."""

    def fit(self, images: Sequence[Any], y: Any, options: FitOptions) -> None:
        """Learn or pin whatever `extract` needs."""

    def fingerprint(self) -> str:
        """Return a text that changes whenever the record of an image would."""

    def extract(
        self, images: Sequence[Any], rows: Sequence[int], *, n_jobs: int | None, device: str
    ) -> Results:
        """Yield the record of each of `rows`, or the error that says why it is unreadable."""

    def views(self, records: Sequence[Record | None]) -> Views:
        """Return one row per record. None gives a row of zeros."""
