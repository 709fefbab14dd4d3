"""The only classes that a model file can hold.

The names are part of the file format: a class may move or be renamed, but its name here stays.
"""

from sklearn import model_selection

from taxokern.features import AttributeFeatures, ImageFeatures
from taxokern.features._backbone import Backbone
from taxokern.features._codebook import Codebook
from taxokern.features._forest import ClusteringForest
from taxokern.features._handcrafted import Handcrafted
from taxokern.features._reduction import Projection, ViewReducer
from taxokern.features._specs import FeatureSpec
from taxokern.kernels._block_kernel import BlockKernel
from taxokern.kernels._histograms import Histograms
from taxokern.kernels._intake import Intake
from taxokern.kernels._precomputed import PrecomputedKernels
from taxokern.kernels._view_kernel import ViewKernel
from taxokern.kernels._view_kernels import ViewKernels
from taxokern.metric import LMNN, MultiMetricLMNN, TreeOfMetrics, TreeOfMetricsCV
from taxokern.mkl import MKLClassifier, MKLClassifierCV
from taxokern.mkl._readout import Readout
from taxokern.model._forest import KernelForest
from taxokern.model._model import Model
from taxokern.model._sphering import Sphering
from taxokern.selection import MultilabelKFold
from taxokern.selection._concepts import ConceptDecider
from taxokern.selection._decider import Decider
from taxokern.selection._suspects import Suspects
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy._tree import Tree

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
    "Intake": Intake,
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
