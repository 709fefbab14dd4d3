"""What a fitted learner does with each view, in words. Views that are treated alike share them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from taxokern._messages import count
from taxokern.features._internal import Projection, ViewReducer
from taxokern.kernels._internal import BlockKernel, ViewKernels
from taxokern.metric._internal import LinearMap, ScaleRows, Standardize

_MOST_NAMED = 8
_SCALES = {
    "none": "unscaled values",
    "standard": "standardised columns",
    "l1": "rows scaled to unit l1 norm",
    "l2": "rows scaled to unit l2 norm",
    "root": "square roots of rows scaled to unit l1 norm",
}
_KERNELS = {"gaussian": "a Gaussian", "laplace": "a Laplace", "intersection": "an intersection"}


def joined(parts: list[str]) -> str:
    """Return "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def quoted(names: Iterable[object]) -> str:
    """Return "'a', 'b' and 'c'"."""
    return joined([f"'{name}'" for name in names])


def view_sizes(fitted: ViewKernels | ViewReducer, families: Mapping[str, str]) -> str:
    """Return the views with their numbers of columns. Many views are told by family."""
    blocks = fitted.view_blocks_
    if isinstance(fitted, ViewKernels):
        blocks = dict(zip(fitted.names_, fitted.view_blocks_, strict=True))
    assert isinstance(blocks, dict)
    members: dict[str, dict[str, int]] = {}
    for view in families:
        key = families[view] if len(families) > _MOST_NAMED else view
        width = sum(fitted.validators_[block].n_columns for block in blocks[view])
        members.setdefault(key, {})[view] = width

    def words(family: str, widths: dict[str, int]) -> str:
        fewest, most = min(widths.values()), max(widths.values())
        columns = f"{fewest:,} to " * (fewest < most) + count(most, "column")
        if len(widths) == 1:
            return f"'{next(iter(widths))}' ({columns})"
        return f"{len(widths):,} of the family '{family}' ({columns} each)"

    return f"{count(len(families), 'view')}: {joined([words(*pair) for pair in members.items()])}"


def kernel_sentences(kernels: ViewKernels, families: Mapping[str, str]) -> list[str]:
    """Return the scaling, the metric and the kernel of each view in `families`."""
    treatments = {}
    for name, view in zip(kernels.names_, kernels.views_, strict=True):
        factors = [_block_words(kernels, *pair) for pair in view.factors.items()]
        if len(factors) > 1:
            parts = [f"{count(n, 'block')} with {words}" for words, n in Counter(factors).items()]
            factors = [f"a product kernel, of {'; and of '.join(parts)}"]
        treatments[name] = factors[0] if factors else "no kernel, for lack of any variation"
    return _by_treatment(treatments, families)


def reduction_sentences(reducer: ViewReducer) -> list[str]:
    """Return how each view was scaled and reduced."""
    treatments = {view: _projection_words(p) for view, p in reducer.projections_.items()}
    return _by_treatment(treatments, families_of(reducer))


def families_of(reducer: ViewReducer) -> dict[str, str]:
    """Return the family of each view."""
    return {view: reducer.families_.get(view, view) for view in reducer.view_blocks_}


def _by_treatment(treatments: Mapping[str, str], families: Mapping[str, str]) -> list[str]:
    """Return a sentence for each treatment. The views of the most common one go unnamed if many."""
    groups: dict[str, list[str]] = {}
    for view in families:
        groups.setdefault(treatments[view], []).append(view)
    most_common = max(groups, key=lambda words: len(groups[words]))
    if len(groups) == 1 and len(families) > 1:
        return [f"Every view had {most_common}."]
    rest = groups.pop(most_common) if len(groups[most_common]) > _MOST_NAMED else []
    sentences = [
        f"The view{'s' * (len(views) > 1)} {quoted(views)} had {words}."
        for words, views in groups.items()
    ]
    return sentences + [f"The other {len(rest):,} views had {most_common}."] * bool(rest)


def _block_words(kernels: ViewKernels, block: str, factor: BlockKernel) -> str:
    metric, width = kernels.metrics_.get(block), kernels.width
    steps = [_SCALES[factor.scale]]
    if metric is not None:
        steps = [_step_words(step, metric.name) for step in metric.steps]
    if metric is None or metric.name in ("none", "square roots"):
        steps.append("no learned metric")
    kernel = f"{_KERNELS.get(factor.kernel, f'a {factor.kernel}')} kernel"
    if factor.kind.distance and metric is None and width is not None:
        kernel += f" of width {factor.width:.3g}"
    elif factor.kind.distance:
        multiple = factor.kind.width * factor.relative_width
        squared = not (factor.kind.histograms or factor.kind.root)
        mean = f"the mean {'squared ' * squared}distance"
        kernel += f" (width: {f'{multiple:g} times ' * (multiple != 1)}{mean})"
    return joined([*steps, kernel])


def _step_words(step: Any, metric: str) -> str:
    if isinstance(step, ScaleRows):
        return "square roots of the values, " * step.root + _SCALES[step.norm]
    if isinstance(step, Standardize):
        words = f"{_column_words(step.factors)} clipped at {step.limit:.3g}"
        if step.columns is None:
            return words
        return f"a cut to the {len(step.columns):,} columns most related to the labels, {words}"
    is_diagonal = isinstance(step, LinearMap) and step.weights.ndim == 1
    source = metric.removeprefix("a full metric ")
    return f"a learned {'diagonal' if is_diagonal else 'full'} metric ({source})"


def _projection_words(projection: Projection) -> str:
    rows = [_SCALES[s] for s in projection.row_scales.values() if s in ("l1", "l2", "root")]
    steps = [*dict.fromkeys(rows), _column_words(projection.factors)]
    if projection.components is not None:
        steps.append(f"a reduction to {count(len(projection.columns), 'principal component')}")
    return joined(steps)


def _column_words(factors: np.ndarray) -> str:
    alike = len(factors) > 1 and not np.ptp(factors)
    return "columns on their own relative scales" if alike else _SCALES["standard"]
