"""One estimator that joins image features and attributes, if there are any, to a learner."""

import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, check_is_fitted, has_fit_parameter

from taxokern._memory import memory_budget
from taxokern._messages import listed, warn
from taxokern.exceptions import InputError
from taxokern.features import AttributeFeatures, ImageFeatures
from taxokern.features._internal import list_images
from taxokern.files._internal import path_from_text, path_text
from taxokern.mkl import MKLClassifierCV, MKLSurvivalCV
from taxokern.model._copies import (
    groups_of_copies,
    groups_of_near_duplicates,
    has_backbone,
    short_hashes,
)
from taxokern.model._named import NamedClassifier
from taxokern.model._near_duplicates import sketch
from taxokern.model._record import record_fit
from taxokern.model._taxonomies import as_list, check_holds_labels, with_learned
from taxokern.model._training_rows import KeptRows
from taxokern.selection._internal import (
    REGRESSION,
    SURVIVAL,
    Summary,
    background_of,
    encode_targets,
    summary_of,
)
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import fit_labels
from taxokern.views import Views
from taxokern.views._internal import count_columns, has_no_rows


def _learner_has(*methods: str) -> Callable[["Model"], bool]:
    """Return a check that a model's learner has these methods."""

    def check(model: "Model") -> bool:
        learner = getattr(model, "learner_", model.learner)
        learner = model._learner() if learner is None else learner
        return all(hasattr(learner, method) for method in methods)

    return check


@dataclass(eq=False, repr=False)
class Model(ClassifierMixin, BaseEstimator):
    """A learner together with the image features it reads. `taxokern fit` saves one.

    Parameters
    ----------
    learner : estimator, optional
        A classifier, `MKLRegressorCV` or `MKLSurvivalCV`, which learns from `Views`.
        The default is ``MKLClassifierCV(missing="impute")``. With
        ``views="precomputed"``, each block is a kernel with one column per training row.
    features : ImageFeatures, optional
        Turns images into `Views`. Without it, `X` must be `Views` already. With
        ``on_error="absent"``, `fit` leaves out the images that cannot be read.
    attributes : AttributeFeatures, optional
        Turns the `Views` into named attributes, which are then all that the learner sees.
    taxonomy : Taxonomy or "learn", optional
        A tree that holds every label outside the learner's `background`; "learn" clusters the
        classes by their training views. A learner that has a `taxonomy` parameter is given it, and
        `KernelForest` takes a list. With any learner, `taxokern evaluate` scores mistakes by it.
    metadata : dict, optional
        Plain data to keep in the model file. The command line notes here how it read its input.

    Attributes
    ----------
    learner_ : estimator
        The fitted copy of `learner`.
    features_ : ImageFeatures or None
        The fitted copy of `features`.
    attributes_ : AttributeFeatures or None
        The fitted copy of `attributes`.
    taxonomy_ : Taxonomy or None
        The tree that was learned, or given here or to `learner`. Of several, the first.
    items_ : ndarray of str of shape (n_rows,)
        The names of the rows that the learner was fitted on.
    rows_ : ndarray of shape (n_rows,), or None
        Their positions in `X`, if unreadable images were left out.
    folder_ : str or None
        The working directory of the fit, if `items_` holds relative paths of images.
    image_hashes_ : ndarray of uint64, or None
        Hashes of the training images, so that `taxokern evaluate` can recognise them.
    classes_ : ndarray of shape (n_classes,)
        The classes, or the labels of multi-label data. Only a classifier has them.
    block_names_ : list of str
        The blocks of features in training.
    n_features_in_ : int
        The number of columns in all blocks.
    columns_ : dict of str to list of str
        The column names of those blocks that had any. Prediction ignores further columns.

    Examples
    --------
    >>> model = Model(features=ImageFeatures()).fit(paths, labels)  # doctest: +SKIP
    >>> model.predict(["new.jpg"])  # doctest: +SKIP
    """

    learner: Any = None
    _: KW_ONLY
    features: ImageFeatures | None = None
    attributes: AttributeFeatures | None = None
    taxonomy: Taxonomy | str | list[Taxonomy | str] | None = None
    metadata: dict[str, Any] | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        items: Sequence[str] | None = None,
        sample_weight: Any = None,
        groups: Any = None,
        unlabelled: Any = None,
        **row_params: Any,
    ) -> Self:
        """Learn the codebooks and the attributes, if there are any, and then the learner.

        Parameters
        ----------
        X : list of image paths or arrays, or Views
        y : array of shape (n_rows,), or of shape (n_rows, n_labels) with 0, 1 and NaN
            Or the measurements or survival times that the learner takes.
        items : list of str, optional
            The rows' names, for `items_`. By default the images' paths, or numbers from 1.
        sample_weight, groups, **row_params : arrays of shape (n_rows,), optional
            For the learner's `fit`. Copies of an image join one group. With a backbone, so do
            those that were recropped, resized or saved again.
        unlabelled : like X, optional
            More rows, without labels, from which the learner learns its metrics.
        """
        row_params |= {"sample_weight": sample_weight, "groups": groups}
        row_params = {name: value for name, value in row_params.items() if value is not None}
        unlabelled = None if has_no_rows(unlabelled) else unlabelled
        with memory_budget(_budget_of(self._learner())):
            return self._fit(X, y, items, unlabelled, row_params)

    def _fit(
        self,
        X: Any,
        y: Any,
        items: Sequence[str] | None,
        unlabelled: Any,
        row_params: dict[str, Any],
    ) -> Self:
        check_consistent_length(X, y, items, *row_params.values())
        groups = row_params.get("groups")
        if (self.features is None) != isinstance(X, Views):
            raise InputError(
                "Fit Model(features=ImageFeatures()) on images, and Model() on Views. "
                'Wrap a table as Views({"name": table}).'
            )
        learner = clone(self._learner())
        if takes_kernels(learner) and not (self.features is None and self.attributes is None):
            raise InputError("Precomputed kernels go with neither features nor attributes.")
        if unlabelled is not None:
            _check_unlabelled(unlabelled, X, learner)
        taxonomy = getattr(learner, "taxonomy", None) if self.taxonomy is None else self.taxonomy
        background = background_of(learner)
        if taxonomy is not None and learns_outcomes(learner):
            message = (
                f"A taxonomy is a tree of classes, which {type(learner).__name__} has none of."
            )
            raise InputError(f"{message} Leave it out.", option="taxonomy")
        if not isinstance(learner, NamedClassifier):  # which needs no two labels
            check_holds_labels(taxonomy, y, background)  # fails before the long work

        # Text of one width would be a second copy of a long table's ids, all through the fit.
        text = object if isinstance(X, Views) else str
        names = np.array(default_names(X) if items is None else items, dtype=text)
        features = None if self.features is None else clone(self.features)
        hashes, sketches, rows, folder = None, None, None, None
        if features is not None and y is None and isinstance(learner, NamedClassifier):
            # Names need no image's features. The images only settle the range of the pixels.
            X, names = features.fit(X)._views([]), names[:0]
        elif features is not None:
            images = list_images(X)
            X = features.fit_transform(images, _as_classes(y, learner))
            hashes = short_hashes(images, features.n_jobs)
            folder = str(Path.cwd()) if _are_relative_paths(names, images) else None
            if not (readable := rows_with_features(X)).all():
                rows = np.flatnonzero(readable)
                X, y, names, hashes = X[rows], take_rows(y, rows), names[rows], hashes[rows]
                row_params = {name: take_rows(value, rows) for name, value in row_params.items()}
                images = [images[row] for row in rows]
            groups = groups_of_copies(hashes, names, row_params.get("groups"))
            if has_backbone(features):
                groups = groups_of_near_duplicates(X, images, names.tolist(), groups, features)
                sketches = sketch(X)
        taxonomy = with_learned(taxonomy, X, y, background)
        if "taxonomy" in learner.get_params():
            learner.set_params(taxonomy=taxonomy)
        attributes, inputs = None, X
        if self.attributes is not None:
            attributes = clone(self.attributes)
            offered = row_params | {"groups": groups}
            taken = {k: v for k, v in offered.items() if has_fit_parameter(attributes, k)}
            inputs = attributes.fit_transform(X, y, **taken)
        if groups is not None and has_fit_parameter(learner, "groups"):
            row_params["groups"] = groups
        if unlabelled is not None and len(more := _readable(unlabelled, features)):
            row_params["unlabelled"] = more if attributes is None else attributes.transform(more)
        self.learner_ = learner.fit(inputs, y, **row_params)
        self._record = record_fit(row_params)
        if isinstance(learner, MKLSurvivalCV):
            self._record["n_events"] = int(_as_classes(y, learner).sum())
        self._kept_rows = KeptRows.of(self.learner_, inputs, y)
        self.features_, self.attributes_ = features, attributes
        self.taxonomy_ = next(iter(as_list(taxonomy)), None)
        self.items_, self.rows_, self.folder_ = names.astype(str), rows, folder
        self.image_hashes_ = None if hashes is None else np.unique(hashes)
        self._sketches = sketches  # one per item, by which `evaluate` finds near-duplicates
        self.block_names_, self.columns_ = X.names, X.columns
        self.n_features_in_, self._fingerprint = count_columns(X), X.fingerprint
        return self

    @property
    def classes_(self) -> np.ndarray:
        return self.learner_.classes_

    def views(self, X: Any) -> Views:
        """Return the features of the images `X`, or the `Views` given, as in training.

        `Views` that were made with other codebooks than the training data are refused.
        """
        check_is_fitted(self)
        if not isinstance(X, Views):
            if self.features_ is None:
                raise InputError(
                    f"This model was fitted on tables of features ({listed(self.block_names_)}), "
                    "not on images. Give it the same features: tables, or Views in Python."
                )
            return self.features_.transform(X)
        if self.features_ is not None and set(X.names) != set(self.block_names_):
            raise InputError("This model was fitted on images, not on tables. Give it images.")
        self._check_codebooks(X)
        if len(X.names) == len(self.block_names_) == 1:  # named after its file, such as test.csv
            X = X.select(X.names).rename({X.names[0]: self.block_names_[0]})
        return _without_new_columns(X, self.columns_)

    def inputs(self, X: Any) -> Views:
        """Return what `learner_` is given for `X`: its `views`, or their attributes."""
        views = self.views(X)
        return views if self.attributes_ is None else self.attributes_.transform(views)

    @available_if(_learner_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Return scores of shape (n_rows, n_classes), or (n_rows,) for two classes."""
        inputs = self.inputs(X)
        return self.learner_.decision_function(inputs)

    def predict(self, X: Any) -> np.ndarray:
        """Return labels of shape (n_rows,), or 0 and 1 of shape (n_rows, n_labels).

        A regressor gives measurements instead, and a learner of survival gives risks.
        """
        inputs = self.inputs(X)
        return self.learner_.predict(inputs)

    @available_if(_learner_has("predict_interval"))
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return the ends of prediction intervals, as `MKLRegressorCV.predict_interval` does."""
        inputs = self.inputs(X)
        return self.learner_.predict_interval(inputs, coverage)

    @available_if(_learner_has("predict_survival_function"))
    def predict_survival_function(self, X: Any, times: Any = None) -> pd.DataFrame:
        """Return survival curves, as `MKLSurvivalCV.predict_survival_function` does."""
        inputs = self.inputs(X)
        return self.learner_.predict_survival_function(inputs, times)

    @available_if(_learner_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities of shape (n_rows, n_classes), in the order of `classes_`."""
        inputs = self.inputs(X)
        return self.learner_.predict_proba(inputs)

    @available_if(_learner_has("decide", "predict_proba"))
    def predict_node_proba(self, X: Any, **options: Any) -> pd.DataFrame:
        """Return probabilities with one column per node of the taxonomy."""
        inputs = self.inputs(X)
        return self.learner_.predict_node_proba(inputs, **options)

    @available_if(_learner_has("decide", "predict_proba"))
    def decide(self, X: Any, **options: Any) -> pd.DataFrame:
        """Return answers that may be inner nodes or unknown, as `MKLClassifierCV.decide` does."""
        inputs = self.inputs(X)
        return self.learner_.decide(inputs, **options)

    @available_if(_learner_has("feature_importances"))
    def feature_importances(self) -> pd.DataFrame:
        """Return the table of `MKLClassifierCV.feature_importances`."""
        check_is_fitted(self)
        return self.learner_.feature_importances()

    @available_if(_learner_has("suspects"))
    def suspects(self, top: int = 50) -> pd.DataFrame:
        """Return training rows that look mislabelled: `MKLClassifierCV.suspects`, with `item`.

        If the working directory has changed since the fit, the paths of images are made absolute.
        """
        check_is_fitted(self)
        found = self.learner_.suspects(top)
        items = self.items_[found["row"]].tolist()
        if self.folder_ is not None and Path(self.folder_) != Path.cwd():
            items = [_located(item, self.folder_) for item in items]
        found.insert(1, "item", pd.Series(map(path_text, items), dtype=str))
        return found if self.rows_ is None else found.assign(row=self.rows_[found["row"]])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the learner's own score."""
        inputs = self.inputs(X)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.learner_.score(inputs, y, **weights)

    def get_metadata_routing(self) -> MetadataRequest:
        """Return what scikit-learn routes to this model, if metadata routing is enabled.

        A request that is not set on the model is the learner's. If neither sets it, `groups` are
        requested whenever the learner takes them.
        """
        routing, learner = super().get_metadata_routing(), self._learner()
        defaults = {"groups": has_fit_parameter(learner, "groups")}
        for method in "fit", "score":
            own = getattr(routing, method)
            unset = [name for name, request in own.requests.items() if request is None]
            inherited = defaults | _requests_of(learner, method, unset)
            for name in unset:
                own.add_request(param=name, alias=inherited.get(name))
        return routing

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = takes_kernels(self.learner)
        if learns_outcomes(self.learner):
            own = get_tags(self.learner)
            tags.estimator_type, tags.target_tags = own.estimator_type, own.target_tags
            tags.classifier_tags, tags.regressor_tags = None, own.regressor_tags
        return tags

    def _learner(self) -> Any:
        return MKLClassifierCV(missing="impute") if self.learner is None else self.learner

    def _check_codebooks(self, X: Views) -> None:
        """Two runs of k-means give features of the same names and shapes, but other meanings."""
        trained = self._fingerprint if self.features_ is None else self.features_.fingerprint_
        # Older models have theirs only in the metadata that the command line wrote.
        parts = trained.split("+") if trained else (self.metadata or {}).get("codebooks")
        given = set(X.fingerprint.split("+")) if X.fingerprint else None
        if given and parts and isinstance(parts, list) and given != set(map(str, parts)):
            raise InputError(
                "These features were made with other codebooks, or in another precision, than the "
                "model's training data. Make them again with the same fitted ImageFeatures, or "
                "with `taxokern features --model FILE`, where FILE is the image model, or the "
                ".codebooks.tk that was written beside the training features."
            )

    def _summarize(self) -> Summary:
        summary = replace(summary_of(self.learner_), full_taxonomy=self.taxonomy_)
        if summary.taxonomy is None and self.taxonomy_ is not None:
            return replace(summary, taxonomy=fit_labels(self.taxonomy_, self.classes_)[0])
        return summary


def _budget_of(learner: Any) -> float | str | None:
    """Return the `max_memory` of `learner`, or of an estimator inside it."""
    parameters = learner.get_params() if isinstance(learner, BaseEstimator) else {}
    return next((v for k, v in parameters.items() if k.endswith("max_memory") and v), None)


def _requests_of(learner: Any, method: str, names: list[str]) -> dict[str, bool | str]:
    """Return the metadata requests that are set for a method of `learner`."""
    routing = get_routing_for_object(learner)
    if not isinstance(routing, MetadataRequest):  # a router, such as a Pipeline
        return dict.fromkeys(routing.consumes(method, names), True)
    requests = getattr(routing, method).requests
    return {name: request for name, request in requests.items() if request is not None}


def _check_unlabelled(unlabelled: Any, X: Any, learner: Any) -> None:
    if not has_fit_parameter(learner, "unlabelled"):
        message = f"{type(learner).__name__} cannot learn from unlabelled rows. Leave them out."
        raise InputError(message, option="unlabelled")
    if isinstance(unlabelled, Views) != isinstance(X, Views):
        message = "unlabelled must be of the same kind as X: both images, or both Views."
        raise InputError(message, option="unlabelled")


def _readable(X: Any, features: ImageFeatures | None) -> Views:
    """Return the `Views` of those images or rows that have any features."""
    views = X if features is None else features.transform(X)
    readable = rows_with_features(views)
    return views if readable.all() else views[readable]


def learns_outcomes(learner: Any) -> bool:
    """Return whether `learner` predicts measurements or risks, and so has no classes."""
    is_estimator = isinstance(learner, BaseEstimator)
    return isinstance(learner, MKLSurvivalCV) or (is_estimator and is_regressor(learner))


def _as_classes(y: Any, learner: Any) -> Any:
    """Return classes as they are, and for outcomes a mask of the events or the higher values."""
    if not learns_outcomes(learner):
        return y
    return encode_targets(y, REGRESSION if is_regressor(learner) else SURVIVAL).matrix[:, 0] == 1


def takes_kernels(learner: Any) -> bool:
    """Return whether the blocks that `learner` is given are precomputed kernels."""
    return getattr(learner, "_precomputed", False)


def rows_with_features(X: Views) -> np.ndarray:
    """Return a mask of the rows that have any block. An unreadable image has none."""
    absent = [X.absent.get(name, np.zeros(len(X), bool)) for name in X.names]
    return ~np.all(absent, axis=0)


def default_names(X: Any) -> list[str]:
    """Return the images' paths, and a number from 1 for each row that has none."""
    items = [None] * len(X) if isinstance(X, Views) else X
    return [
        path_text(item) if isinstance(item, str | os.PathLike) else str(number)
        for number, item in enumerate(items, 1)
    ]


def _are_relative_paths(names: np.ndarray, images: list[Any]) -> bool:
    return any(
        isinstance(image, str | os.PathLike) and Path(name) == Path(path_text(image))
        for name, image in zip(names, images, strict=True)
        if not Path(name).is_absolute()
    )


def _located(item: str, folder: str) -> str:
    """Return the path of `item` in `folder`, if the image is still there."""
    path = path_from_text(item, folder)
    return str(path) if path.exists() else item


def take_rows(values: Any, rows: np.ndarray) -> Any:
    """Return these rows of an array, a list, a Series or a DataFrame."""
    return values.iloc[rows] if hasattr(values, "iloc") else np.asarray(values)[rows]


def _without_new_columns(X: Views, trained: dict[str, list[str]]) -> Views:
    kept = {}
    for name, found in X.columns.items():
        known = set(trained.get(name, found))
        if known < set(found):
            new = [column for column in found if column not in known]
            warn(f"View {name!r}: ignored {listed(new)}, as the model has no such column.")
            kept[name] = [column in known for column in found]
    return X.select(X.names, columns=kept) if kept else X
