"""Kernels that the user computed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from taxokern._messages import warn
from taxokern.exceptions import InputError, ReliabilityWarning
from taxokern.kernels._strips import chunks, strips
from taxokern.kernels._validation import warn_of_constant
from taxokern.views import Views
from taxokern.views._internal import match_columns, require_same_names

_ASYMMETRY = 1e-3
_NEGATIVE_EIGENVALUE = 1e-2
_NEGLIGIBLE_EIGENVALUE = 1e-7
_SAMPLE_ROWS = 128
_TILE_ROWS = 64


@dataclass(kw_only=True, eq=False)
class PrecomputedKernels:
    """Checks and normalises stacks of shape (n_rows, n_training_rows, n_kernels).

    `Views` with one block per kernel stand for such a stack, and name the kernels.

    Attributes
    ----------
    names_, families_ : list of str, one per kernel
    constant_ : bool array of shape (n_kernels,); such a kernel is all zeros
    ids_ : list of str, or None; the training rows, if the kernels' columns have names
    """

    normalize: bool = True

    def fit_stack(
        self, X: Any, targets: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the (n, n, n_kernels) float32 stack. Only the length of `targets` counts."""
        n = len(targets)
        self.ids_: list[str] | None = None
        if isinstance(X, Views):
            self.names_, self.ids_ = X.names, next(iter(X.columns.values()), None)
        K = self._stacked(X, n)
        if K.ndim != 3 or K.shape[:2] != (n, n) or K.shape[2] == 0:
            raise _shape_error(K, f"({n}, {n}, n_kernels)", n)
        if not isinstance(X, Views):
            self.names_ = [f"kernel{index}" for index in range(K.shape[2])]
        families = X.families if isinstance(X, Views) else {}
        self.families_ = [families.get(name, name) for name in self.names_]
        self.n_train_, self.kept_ = n, np.arange(n)
        self._require_finite(K)
        weights = np.ones(n) if sample_weight is None else np.asarray(sample_weight, float)
        self._fit_normalisation(K, weights / weights.sum())
        stack = self._symmetric(K)
        self._warn_if_indefinite(stack)
        warn_of_constant(self.names_, self.constant_)
        return stack

    @property
    def n_kept_(self) -> int:
        return len(self.kept_)

    def keep(self, rows: np.ndarray) -> None:
        """Keep only these training rows, given in sorted order."""
        self.kept_ = self.kept_[rows]

    def stacks(self, X: Any) -> Iterator[np.ndarray]:
        """Yield (n_chunk, n_kept, n_kernels) float32 stacks for the rows of `X`, in order."""
        K, n_kernels = self._stacked(X, self.n_train_), len(self.names_)
        if K.shape[1:] != (self.n_train_, n_kernels):
            raise _shape_error(K, f"(n_rows, {self.n_train_}, {n_kernels})", self.n_train_)
        self._require_finite(K)
        for rows in chunks(len(K), 4 * len(self.kept_) * n_kernels):
            yield self._normalised(K[rows].take(self.kept_, axis=1)).astype(np.float32, order="C")

    def _stacked(self, X: Any, n_train: int) -> np.ndarray:
        if not isinstance(X, Views):
            return _as_numbers(X)
        require_same_names("kernels", X.names, self.names_)
        blocks = []
        for name in self.names_:
            if not isinstance(X[name], np.ndarray) or X[name].shape[1] != n_train:
                raise InputError(
                    f"Kernel {name!r} must be a dense array of shape ({len(X)}, {n_train}), with "
                    f"one column per training row, not {X[name].shape}. "
                    "Leave views=None for features.",
                    view=name,
                )
            blocks.append(match_columns(name, X[name], X.columns.get(name), self.ids_))
        return _as_numbers(np.stack(blocks, axis=-1))

    def _training_cell(self, row: int, column: int) -> str:
        if self.ids_ is None:
            return f"row {{row}}, column {column}"
        return f"row {self.ids_[row]!r}, column {self.ids_[column]!r}"

    def _fit_normalisation(self, K: np.ndarray, row_weights: np.ndarray) -> None:
        mean = row_weights @ np.array([row_weights @ row for row in K])
        diagonal = row_weights @ K.diagonal().T
        variance = diagonal - mean
        rounding = (1e-6 if K.dtype == np.float32 else 1e-12) * np.abs(diagonal)
        if np.any(variance < -rounding):
            name = self.names_[np.argmax(variance < -rounding)]
            raise InputError(
                f"{name!r} is not positive semidefinite: its diagonal is below its mean. "
                "If it holds distances, pass exp(-d / d.mean()).",
                view=name,
            )
        self.constant_ = variance <= rounding
        self.spreads_ = np.where(self.constant_, np.inf, variance)
        self.multipliers_ = 1 / self.spreads_ if self.normalize else 1.0 - self.constant_
        # A large constant changes no SVM, but would cost a float32 its precision.
        self.offsets_ = np.where(variance < 1e-3 * mean, mean, 0)

    def _normalised(self, values: np.ndarray) -> np.ndarray:
        return (values - self.offsets_) * self.multipliers_

    def _symmetric(self, K: np.ndarray) -> np.ndarray:
        stack = np.empty(K.shape, np.float32)
        tiles = strips(len(K), _TILE_ROWS)
        allowed = _ASYMMETRY * self.spreads_ + 1e-6 * np.abs(self.offsets_)
        for index, rows in enumerate(tiles):
            for columns in tiles[: index + 1]:
                lower, upper = K[rows, columns], K[columns, rows].transpose(1, 0, 2)
                uneven = np.abs(lower - upper) > allowed
                if uneven.any():
                    row, column, kernel = np.argwhere(uneven)[0]
                    raise InputError(
                        f"{self.names_[kernel]!r} is not symmetric: see "
                        f"{self._training_cell(rows.start + row, columns.start + column)}. Its "
                        "rows and columns must be the training rows in the same order. If they "
                        "are, pass (K + K.T) / 2.",
                        row=rows.start + row,
                        view=self.names_[kernel],
                    )
                stack[rows, columns] = self._normalised((lower + upper) / 2)
                stack[columns, rows] = stack[rows, columns].transpose(1, 0, 2)
        return stack

    def _warn_if_indefinite(self, stack: np.ndarray) -> None:
        rows = np.linspace(0, len(stack) - 1, min(len(stack), _SAMPLE_ROWS)).astype(int)
        sample = np.moveaxis(stack[np.ix_(rows, rows)], 2, 0).astype(np.float64)
        sample -= sample.mean(axis=1, keepdims=True)
        sample -= sample.mean(axis=2, keepdims=True)
        for name, spectrum in zip(self.names_, np.linalg.eigvalsh(sample), strict=True):
            if spectrum[0] < -_NEGATIVE_EIGENVALUE * abs(spectrum[-1]):
                warn(
                    f"{name!r} is indefinite, so the fit may not be the best one. Set its "
                    "negative eigenvalues to 0, or add a constant to its diagonal.",
                    ReliabilityWarning,
                )

    def _require_finite(self, K: np.ndarray) -> None:
        for rows in strips(len(K)):
            if not np.isfinite(K[rows]).all():
                row, column, kernel = np.argwhere(~np.isfinite(K[rows]))[0]
                raise InputError(
                    f"{self.names_[kernel]!r} contains NaN or infinity in row "
                    f"{{row}}, column {column}. Precomputed kernels must be finite.",
                    row=rows.start + row,
                    view=self.names_[kernel],
                )


def as_coordinates(kernels: Views) -> Views:
    """Return features whose linear kernels give the same SVMs as the square `kernels`.

    Negative eigenvalues become 0.
    """
    stack = PrecomputedKernels().fit_stack(kernels, np.empty(len(kernels)))
    blocks = {}
    for index, name in enumerate(kernels.names):
        centred = stack[:, :, index] - stack[:, :, index].mean(axis=0, dtype=np.float64)
        values, vectors = np.linalg.eigh(centred - centred.mean(axis=1, keepdims=True))
        kept = values > _NEGLIGIBLE_EIGENVALUE * values[-1]
        kept[-1] = True  # a constant kernel gets one column of zeros
        blocks[name] = vectors[:, kept] * np.sqrt(values[kept].clip(0))
    return Views(
        blocks, kernels=dict.fromkeys(blocks, "linear"), scales=dict.fromkeys(blocks, "none")
    )


def _as_numbers(X: Any) -> np.ndarray:
    try:
        K = np.asarray(X)
        return K if K.dtype == np.float32 else K.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            "Precomputed kernels must be one dense array of shape (n_rows, n_training_rows, "
            f"n_kernels), not {type(X).__name__}. For features, leave out views='precomputed'."
        ) from error


def _shape_error(K: np.ndarray, expected: str, n_train: int) -> InputError:
    if K.ndim != 3:
        fix = "Pass a single kernel as K[:, :, None]. For features, leave out views='precomputed'."
    elif K.shape[1] != n_train and K.shape[0] == n_train:
        fix = "The training rows go on the second axis: is it transposed?"
    else:
        fix = "Give one column per training row, and join kernels with np.stack(kernels, axis=-1)."
    return InputError(f"Precomputed kernels must have shape {expected}, not {K.shape}. {fix}")
