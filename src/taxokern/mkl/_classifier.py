"""lp-norm MKL at a given p and C."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from taxokern.exceptions import InputError
from taxokern.mkl._base import BaseMKLClassifier
from taxokern.mkl.engine._refit import refit
from taxokern.mkl.solvers._settings import SolverSettings
from taxokern.selection._internal import encode_targets


@dataclass(eq=False, repr=False)
class MKLClassifier(BaseMKLClassifier):
    """One-vs-rest SVMs that each learn a weight for every view's kernel.

    Parameters
    ----------
    p : float, default=4/3
        The norm that bounds the weights. 1 can drop views; ``inf`` is `SVC` on their average.
    C : float, default=1.0
        The cost of a margin error. It means about the same for every p and number of views.
    views : dict, "precomputed" or None
        None takes a `Views`, or a table as one view. A dict maps view names to a table's
        columns. "precomputed" takes kernels of shape (n, n_train, n_kernels), or `Views` with
        a block of shape (n, n_train) for each, which names them.
    kernel : str or dict, default="auto"
        "auto", "chi2", "gaussian", "laplace", "linear" or "intersection", for all views or by name.
    scale : str or dict, default="auto"
        "auto", "none", "standard", "l1" or "l2", for all views or by name.
    width : float, dict or None
        The w in ``exp(-distance / w)``. None is the mean distance between training rows.
    normalize : bool, default=True
        Divide each kernel by its variance in feature space, so that weights are comparable.
    missing : {"error", "impute"}, default="error"
        Whether NaN, and rows that lack a view, raise an error or are filled in.
    class_weight : dict, "balanced" or None
        Multiplies C for a class's rows; with multi-label data, for a label's positives.
    tol : float, default=1e-3
        The relative duality gap to reach.
    max_iter : int, default=200
        The maximum number of weight updates on one working set.
    max_memory : str, int or None
        The budget for a fit, as bytes or "4GB". None is half of the machine's memory. Where the
        exact kernels do not fit, they are approximated from landmark rows, with a warning.
    landmarks : int or None
        Approximate from this many rows, whether or not the exact kernels would fit.
    random_state : int, RandomState or None, default=0
        Seeds the sample of landmarks.
    n_jobs : int, default=-1
        The number of threads; -1 is every core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        For multi-label data, the columns of y.
    multilabel_ : bool
    view_names_, view_families_ : list of str, of length M
    kernel_weights_ : ndarray of shape (k, M)
        Rows of unit p-norm. k is 1 for two classes, else n_classes. A large weight does not show
        that a view is useful: see `MKLClassifierCV.view_importances_`.
    problem_names_ : list of length k
        The class or node that each row of the weights belongs to.
    support_ : ndarray of shape (n_support,)
        The training rows that the model keeps.
    n_landmarks_ : int or None
        None if the kernels were exact. Otherwise `support_` holds the landmarks.
    dual_coef_ : ndarray of shape (k, n_support), or with landmarks (k, n_support, M)
    intercept_, dual_gap_, n_iter_ : ndarray of shape (k,)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = MKLClassifier(p=1, views={"sepal": [0, 1], "petal": [2, 3]}).fit(X, y)
    >>> [model.view_names_[m] for m in model.kernel_weights_.argmax(axis=1)]
    ['petal', 'petal', 'petal']
    """

    p: float = 4 / 3
    _: KW_ONLY
    C: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to one label per row, or to an (n, k) matrix of 0, 1 and NaN (unknown)."""
        if np.ndim(self.p) or np.ndim(self.C):
            raise InputError("p and C are single numbers. MKLClassifierCV chooses among several.")
        targets = encode_targets(y)
        problems = targets.task.make_problems(targets, sample_weight, self.class_weight, None, None)
        del targets  # with many classes, its matrix is large
        solver = SolverSettings.of(self.p, self.C, self.tol, self.max_iter)
        training, _ = self._make_training(X, problems, sample_weight, solver)
        self._set_fitted(training, *refit(training, [(0, 0)] * len(problems.names)))
        return self
