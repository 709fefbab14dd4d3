"""The only classes that a model file can hold.

The names are part of the file format: a class may move or be renamed, but its name here stays.
"""

from sklearn import model_selection

from taxokern.features import AttributeFeatures, FeatureSpec, ImageFeatures
from taxokern.features._internal import (
    Backbone,
    ClusteringForest,
    Codebook,
    Handcrafted,
    Projection,
    ViewReducer,
)
from taxokern.kernels._internal import (
    BlockKernel,
    BlockValidator,
    Histograms,
    PrecomputedKernels,
    ViewKernel,
    ViewKernels,
)
from taxokern.metric import LMNN, MultiMetricLMNN, TreeOfMetrics, TreeOfMetricsCV
from taxokern.mkl import MKLClassifier, MKLClassifierCV
from taxokern.mkl._internal import Readout
from taxokern.model._forest import KernelForest
from taxokern.model._model import Model
from taxokern.model._sphering import Sphering
from taxokern.selection import MultilabelKFold
from taxokern.selection._internal import ConceptDecider, Decider, Suspects
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._internal import Tree

CLASSES: dict[str, type] = {
    "Model": Model,
    "ImageFeatures": ImageFeatures,
    "FeatureSpec": FeatureSpec,
    "Handcrafted": Handcrafted,
    "Backbone": Backbone,
    "Codebook": Codebook,
    "ClusteringForest": ClusteringForest,
    "MKLClassifier": MKLClassifier,
    "MKLClassifierCV": MKLClassifierCV,
    "Readout": Readout,
    "Decider": Decider,
    "ConceptDecider": ConceptDecider,
    "Suspects": Suspects,
    "ViewKernels": ViewKernels,
    "ViewKernel": ViewKernel,
    "BlockKernel": BlockKernel,
    "Histograms": Histograms,
    "Intake": BlockValidator,
    "PrecomputedKernels": PrecomputedKernels,
    "Taxonomy": Taxonomy,
    "TaxonomyTree": Tree,
    "AttributeFeatures": AttributeFeatures,
    "ViewReducer": ViewReducer,
    "Projection": Projection,
    "TreeOfMetrics": TreeOfMetrics,
    "TreeOfMetricsCV": TreeOfMetricsCV,
    "KernelForest": KernelForest,
    "Sphering": Sphering,
    "LMNN": LMNN,
    "MultiMetricLMNN": MultiMetricLMNN,
    "MultilabelKFold": MultilabelKFold,
    "KFold": model_selection.KFold,
    "GroupKFold": model_selection.GroupKFold,
    "StratifiedKFold": model_selection.StratifiedKFold,
    "StratifiedGroupKFold": model_selection.StratifiedGroupKFold,
    "ShuffleSplit": model_selection.ShuffleSplit,
    "GroupShuffleSplit": model_selection.GroupShuffleSplit,
    "StratifiedShuffleSplit": model_selection.StratifiedShuffleSplit,
    "LeaveOneOut": model_selection.LeaveOneOut,
    "LeaveOneGroupOut": model_selection.LeaveOneGroupOut,
    "PredefinedSplit": model_selection.PredefinedSplit,
    "TimeSeriesSplit": model_selection.TimeSeriesSplit,
}
