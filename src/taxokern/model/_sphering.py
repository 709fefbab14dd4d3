"""Whitening within classes, which gives a forest's metrics their starting point."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.covariance import ledoit_wolf

from taxokern.features._internal import ViewReducer
from taxokern.views import Views

_FLOOR = 0.01  # of the mean variance, so that directions without any are not blown up


@dataclass(frozen=True)
class Sphering:
    """Reduces the views, and divides by the square root of the covariance within classes.

    A metric is shrunk toward the identity, which is a poor guess where columns are correlated.
    """

    reducer: ViewReducer
    matrix: np.ndarray

    @classmethod
    def of(cls, X: Views, codes: np.ndarray, reducer: ViewReducer) -> "Sphering":
        table = pd.DataFrame(reducer.fit_transform(X).to_table())
        residuals = table - table.groupby(codes).transform("mean")
        variances, axes = np.linalg.eigh(ledoit_wolf(residuals, assume_centered=True)[0])
        variances += _FLOOR * variances.mean() or 1
        return cls(reducer, axes / np.sqrt(variances) @ axes.T)

    def __call__(self, X: Views) -> np.ndarray:
        return self.reducer.transform(X).to_table() @ self.matrix
