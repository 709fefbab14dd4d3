"""Time `chi2_distances` against scikit-learn's `additive_chi2_kernel`.

    python benchmarks/chi2.py [--peer-rows N]

The histograms are synthetic: visual-word counts with uneven word frequencies, and fully dense ones.
"""

import argparse
import time

import numpy as np
from sklearn.metrics.pairwise import additive_chi2_kernel

from taxokern.kernels import chi2_distances

N_ROWS, N_BINS, WORDS_PER_ROW = 2048, 4000, 3000


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peer-rows", type=int, default=N_ROWS, help="time scikit-learn on fewer rows"
    )
    peer_rows = min(parser.parse_args().peer_rows, N_ROWS)
    rng = np.random.default_rng(0)
    frequencies = rng.dirichlet(np.ones(N_BINS))
    cases = {
        "word counts": rng.multinomial(WORDS_PER_ROW, frequencies, N_ROWS),
        "dense": rng.random((N_ROWS, N_BINS)),
    }
    for name, counts in cases.items():
        X = (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
        distances = chi2_distances(X)  # Also compiles, on the first run.
        ours = min(timed(chi2_distances, X)[1] for _ in range(3))
        one_thread = min(timed(chi2_distances, X, n_jobs=1)[1] for _ in range(3))
        kernel, peer = timed(additive_chi2_kernel, X[:peer_rows], X)
        peer *= N_ROWS / peer_rows
        print(
            f"{name} ({np.mean(X > 0):.0%} non-zero): taxokern {ours:.3f} s, "
            f"scikit-learn {peer:.1f} s: {peer / ours:.0f}x ({peer / one_thread:.0f}x on one "
            f"thread); largest difference {np.abs(distances[:peer_rows] + kernel).max():.1e}"
        )


if __name__ == "__main__":
    main()
