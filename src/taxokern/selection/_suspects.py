"""Training labels that held-out predictions contradict."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd
from scipy import sparse

from taxokern._messages import check_number


@dataclass
class Suspects:
    """The doubtful labels, worst first. `labels` and `predicted` are positions in `names`."""

    names: np.ndarray
    rows: np.ndarray
    labels: np.ndarray
    label_probabilities: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of_multiclass(
        cls, classes: np.ndarray, rows: np.ndarray, codes: np.ndarray, probabilities: np.ndarray
    ) -> "Suspects":
        """Judge t held-out `rows` by their (t, k) probabilities. `codes` covers all rows."""
        rows, summing = _summing(rows)
        mean = summing @ probabilities / summing.sum(axis=1)[:, None]
        own = mean[np.arange(len(rows)), codes[rows]]
        return cls(classes, rows, codes[rows], own, mean.argmax(axis=1), mean.max(axis=1))._worst()

    @classmethod
    def of_multilabel(
        cls, classes: np.ndarray, rows: np.ndarray, truth: np.ndarray, probabilities: np.ndarray
    ) -> "Suspects":
        """Judge t held-out `rows`. `truth` is (t, k) like `probabilities`, and NaN if untested."""
        rows, summing = _summing(rows)
        tested = ~np.isnan(truth)
        times = summing @ tested
        against = summing @ np.where(tested, np.abs(truth - probabilities), 0) / times.clip(min=1)
        at, column = np.nonzero(against > 0.5)
        present = (summing @ (truth == 1))[at, column] > 0
        names = np.array([f"{sign}{name}" for name in classes.tolist() for sign in ("not ", "")])
        labels, against = 2 * column + present, against[at, column]
        return cls(names, rows[at], labels, 1 - against, labels ^ 1, against)._worst()

    def _worst(self) -> "Suspects":
        # By the margin: a low probability alone also marks rows that are merely hard.
        margins = self.label_probabilities - self.probabilities
        order = np.argsort(margins, kind="stable")[: np.count_nonzero(margins < 0)]
        names, *columns = vars(self).values()
        return Suspects(names, *(column[order] for column in columns))

    def frame(self, top: int) -> pd.DataFrame:
        """Return the `top` most doubtful labels as a table."""
        check_number(top, "top", Integral, min_val=1)
        first = slice(top)
        return pd.DataFrame(
            {
                "row": self.rows[first],
                "label": self.names[self.labels[first]],
                "label_probability": self.label_probabilities[first],
                "predicted": self.names[self.predicted[first]],
                "probability": self.probabilities[first],
            }
        )


def _summing(rows: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the distinct rows, and a matrix that sums over the times each was held out."""
    distinct, place = np.unique(rows, return_inverse=True)
    entries = np.ones(len(rows)), (place, np.arange(len(rows)))
    return distinct, sparse.csr_array(entries, shape=(len(distinct), len(rows)))
