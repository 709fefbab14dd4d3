"""The options of the jobs, grouped by purpose. This module imports no slow library.

Each field is named after its flag, which `cli/_flags.py` describes. None means "not given".
"""

from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from taxokern.exceptions import InputError

Method = StrEnum("Method", ["mkl", "tom", "forest"])
Task = StrEnum("Task", ["classification", "regression", "survival"])
Metric = StrEnum("Metric", ["auto", "none", "diagonal", "full"])
Rule = StrEnum("Rule", ["soft", "paper"])
Unmatched = StrEnum("Unmatched", ["error", "root"])
Choose = StrEnum("Choose", ["probable", "similar"])


def flag_of(name: str) -> str:
    """Return an option's name on the command line, such as "-p" or "--id-column"."""
    return f"-{name}" if len(name) == 1 else "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Group:
    """A group of options."""

    def given(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        values = vars(self)
        return {f.name: values[f.name] for f in fields(self) if values[f.name] != f.default}

    def words(self, *names: str) -> list[str]:
        """Return the command-line words that give these options, by default all of them."""
        words = []
        for name, given in self.given().items():
            for value in given if isinstance(given, list) else [given]:
                if name in names or not names:
                    words += [flag_of(name)] if value is True else [flag_of(name), str(value)]
        return words

    def refuse(self, reason: str, *names: str) -> None:
        """Raise if one of `names`, by default any option, was given. `reason` follows its flag."""
        for name in self.given():
            if name in names or not names:
                raise InputError(f"{flag_of(name)} {reason}. Leave it out.", option=flag_of(name))


@dataclass(frozen=True)
class ReadingOptions(Group):
    """How to read the data. All but precomputed, view and sets are arguments of `read_dataset`."""

    labels: list[Path] | None = None
    split: str | None = None
    label_column: str | None = None
    label_separator: str | None = None
    single_label: bool = False
    groups: str | None = None
    id_column: str | None = None
    match_ids: bool = False
    drop: list[str] | None = None
    na_values: list[str] | None = None
    header: list[str] | None = None
    ignore_folder: list[str] | None = None
    transpose: bool = False
    precomputed: bool = False
    view: list[str] | None = None
    sets: list[str] | None = None
    task: Task | None = None
    time: str | None = None
    event: str | None = None
    adjust: list[str] | None = None


@dataclass(frozen=True)
class ImageOptions(Group):
    """How to turn images into features. A model records only the first three."""

    features: str = "fast"
    precision: str = "auto"
    pixel_range: str = "auto"
    strict: bool = False
    device: str = "cpu"
    cache: Path | None = None
    no_cache: bool = False

    def __post_init__(self) -> None:
        if self.no_cache:
            self.refuse("contradicts --no-cache", "cache")


@dataclass(frozen=True)
class TaxonomyOptions(Group):
    """Where the taxonomies come from. Each is a file, "wordnet", "folders" or "learn"."""

    taxonomy: list[str] | None = None
    ranks: str | None = None
    senses: Path | None = None
    unmatched: Unmatched | None = None


@dataclass(frozen=True)
class LearnerOptions(Group):
    """What to fit."""

    method: Method = Method.mkl
    cv: int | None = None
    background: list[str] | None = None
    attributes: Path | None = None
    metric: Metric | None = None
    rule: Rule | None = None
    class_weight: list[str] | None = None
    use_unlabelled: bool = False
    names: Path | None = None


@dataclass(frozen=True)
class MKLOptions(Group):
    """The settings of multiple kernel learning. Lists hold text as the user wrote it."""

    p: list[str] | None = None
    C: list[str] | None = None
    full_grid: bool = False
    kernel: list[str] | None = None
    scale: list[str] | None = None
    memory: str | None = None
    landmarks: int | None = None


@dataclass(frozen=True)
class DecisionOptions(Group):
    """How to turn probabilities into answers, as `decide` does, and predictions into forecasts."""

    choose: Choose | None = None
    min_confidence: float | None = None
    target_accuracy: float | None = None
    target_precision: float | None = None
    prior: str | None = None
    unknown_rate: float | None = None
    top: int | None = None
    coverage: float | None = None
    times: list[str] | None = None


@dataclass(frozen=True)
class ComparisonOptions(Group):
    """Which methods to compare, and on which splits."""

    methods: list[str] | None = None
    splits: int = 10
    test_size: float = 0.25
    folds: str | None = None
    score: str | None = None
    permutations: int = 0
    cv: int = 3
    metric: Metric = Metric.auto


@dataclass(frozen=True)
class RunOptions(Group):
    """The random seed, the number of threads, and the cluster that the caller has connected to."""

    seed: int = 0
    jobs: int = -1
    scheduler: str | None = None


@dataclass(frozen=True)
class Options:
    """What every job takes. A job reads only the groups that its command offers."""

    reading: ReadingOptions = field(default_factory=ReadingOptions)
    images: ImageOptions = field(default_factory=ImageOptions)
    taxonomy: TaxonomyOptions = field(default_factory=TaxonomyOptions)
    learner: LearnerOptions = field(default_factory=LearnerOptions)
    mkl: MKLOptions = field(default_factory=MKLOptions)
    decisions: DecisionOptions = field(default_factory=DecisionOptions)
    comparison: ComparisonOptions = field(default_factory=ComparisonOptions)
    run: RunOptions = field(default_factory=RunOptions)

    def files(self) -> list[str | Path | None]:
        """Return the values that may name input files, which no output may replace."""
        features = self.images.given().get("features")
        return [
            *(*(self.reading.labels or []), self.reading.split, self.learner.attributes),
            self.learner.names,
            *(self.decisions.prior, self.taxonomy.senses, *(self.taxonomy.taxonomy or [])),
            *(entry.partition("=")[2] for entry in self.reading.sets or []),
            *([features, *features.split("+")] if features else []),
        ]

    def with_taxonomy(self, source: str | None) -> "Options":
        """Return these options with the one taxonomy that a command takes."""
        return replace(self, taxonomy=replace(self.taxonomy, taxonomy=[source] if source else None))
