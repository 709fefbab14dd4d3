"""The scikit-learn splitters that can be stored as an estimator's `cv`."""

from sklearn import model_selection as splitters

from taxokern.model.format._schema import Schema

_K_FOLD = "n_splits shuffle random_state"
_SHUFFLE = "n_splits test_size train_size random_state"
_TIME = "n_splits max_train_size test_size gap"

SCHEMAS = [
    Schema("KFold", splitters.KFold, _K_FOLD),
    Schema("GroupKFold", splitters.GroupKFold, _K_FOLD),
    Schema("StratifiedKFold", splitters.StratifiedKFold, _K_FOLD),
    Schema("StratifiedGroupKFold", splitters.StratifiedGroupKFold, _K_FOLD),
    Schema("ShuffleSplit", splitters.ShuffleSplit, _SHUFFLE),
    Schema("GroupShuffleSplit", splitters.GroupShuffleSplit, _SHUFFLE),
    Schema("StratifiedShuffleSplit", splitters.StratifiedShuffleSplit, _SHUFFLE),
    Schema("LeaveOneOut", splitters.LeaveOneOut),
    Schema("LeaveOneGroupOut", splitters.LeaveOneGroupOut),
    Schema("PredefinedSplit", splitters.PredefinedSplit, "test_fold", transient="unique_folds"),
    Schema("TimeSeriesSplit", splitters.TimeSeriesSplit, _TIME, transient="shuffle random_state"),
]
