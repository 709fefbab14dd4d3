"""Nystrom features, whose inner products approximate each view's kernel."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, lapack

from taxokern._threads import thread_map

# Added to the landmarks' kernel, as a fraction of its diagonal. It is singular for a linear kernel
# or repeated rows, and its float32 rounding must not be magnified.
_JITTER = 1e-4


@dataclass(frozen=True)
class Nystrom:
    """The features W^(-1/2) k(x): W is the kernel among L landmarks, k(x) a row's with them.

    The features are centred, which the intercept compensates for.
    """

    landmarks: np.ndarray  # (L,) row numbers
    features: np.ndarray  # (n, M, L)
    whitening: np.ndarray  # (M, L, L): kernel values times this are features
    mean_kernel: np.ndarray  # (L, M), over all rows

    @classmethod
    def of(
        cls,
        landmarks: np.ndarray,
        among: np.ndarray,
        stacks: Iterable[np.ndarray],
        n_rows: int,
        n_jobs: int | None,
    ) -> "Nystrom":
        """Build from the landmarks' stack `among`, (L, L, M), and all rows' `stacks` with them."""
        size, _, n_kernels = among.shape
        whitening = np.zeros((n_kernels, size, size), np.float32)
        for view in range(n_kernels):
            if among[:, :, view].any():
                whitening[view] = _inverse_root(among[:, :, view].astype(np.float64))
        centre = among.mean(axis=0, dtype=np.float64).astype(np.float32)
        features = np.empty((n_rows, n_kernels, size), np.float32)
        start, total = 0, np.zeros((size, n_kernels))
        for chunk in stacks:
            total += chunk.sum(axis=0, dtype=np.float64)
            features[start : start + len(chunk)] = (chunk - centre).transpose(0, 2, 1)
            start += len(chunk)
        mean_kernel = total / n_rows
        shift = (mean_kernel - centre).T.astype(np.float32)

        def whiten(task: tuple[int, int]) -> None:
            view, first = task
            part = features[first : first + 1024, view]
            part[:] = (part - shift[view]) @ whitening[view]

        tasks = [(view, first) for view in range(n_kernels) for first in range(0, n_rows, 1024)]
        list(thread_map(whiten, tasks, n_jobs))
        return cls(landmarks, features, whitening, mean_kernel)


def _inverse_root(kernel: np.ndarray) -> np.ndarray:
    """Return the upper triangle R with R R' the inverse of the kernel."""
    kernel.flat[:: len(kernel) + 1] += _JITTER * kernel.diagonal().mean()
    return lapack.dtrtri(cholesky(kernel.T, overwrite_a=True), overwrite_c=True)[0]
