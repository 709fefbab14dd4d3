"""The stored classes of `taxokern.model`."""

from taxokern.model._forest import KernelForest
from taxokern.model._model import Model
from taxokern.model._sphering import Sphering
from taxokern.model.format._schema import Schema

SCHEMAS = [
    Schema(
        "Model",
        Model,
        parameters="learner features attributes taxonomy metadata",
        attributes="""n_features_in_ learner_ features_ attributes_ taxonomy_ items_ rows_ folder_
            image_hashes_ block_names_ columns_ fingerprint->_fingerprint""",
        defaults={"fingerprint": None},
    ),
    Schema(
        "KernelForest",
        KernelForest,
        parameters="""taxonomy background ps Cs cv views class_weight missing max_memory landmarks
            random_state n_jobs""",
        attributes="""n_features_in_ feature_names_in_ sphering_ trees_ classes_ taxonomy_ decider_
            learner_""",
    ),
    Schema("Sphering", Sphering, "reducer matrix"),
]
