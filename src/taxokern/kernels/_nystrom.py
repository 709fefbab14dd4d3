"""Nystrom features: rows whose inner products stand in for each view's kernel."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, lapack

from taxokern._threads import thread_map

# Added to the landmarks' kernel, as a share of its diagonal. It is singular for a linear kernel
# or repeated rows, and its float32 rounding must not be blown up.
_JITTER = 1e-4


@dataclass(frozen=True)
class Nystrom:
    """With W the kernel among L landmarks and k(x) a row's kernel with them, W^(-1/2) k(x).

    The features are centred, which an intercept makes up for.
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
        """`among` is the landmarks' stack (L, L, M), and `stacks` all rows' with them in chunks."""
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
    """The upper triangle R with R R' the inverse of the kernel."""
    kernel.flat[:: len(kernel) + 1] += _JITTER * kernel.diagonal().mean()
    return lapack.dtrtri(cholesky(kernel.T, overwrite_a=True), overwrite_c=True)[0]
