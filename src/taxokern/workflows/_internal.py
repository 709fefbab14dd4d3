"""What other packages may import beside the public names. It can change in any release.

Jobs load on first use, so that `--help` and quick jobs do not wait for the libraries of others.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from taxokern.workflows._options import Options, flag_of

if TYPE_CHECKING:
    from taxokern.workflows._answers import (
        Answer,
        Explanation,
        Neighbour,
        explain_answers,
        for_page,
        read_items,
    )
    from taxokern.workflows._check import Findings, check_data
    from taxokern.workflows._demo import Demo
    from taxokern.workflows._explain import explain_rows, has_features, importance_table
    from taxokern.workflows._features import write_features
    from taxokern.workflows._fit import fit_model
    from taxokern.workflows._gallery import BANDS, Gallery
    from taxokern.workflows._gene_sets import shared_leaders, top_sets
    from taxokern.workflows._handover import Extras
    from taxokern.workflows._images import describe_backbones, learns_from_labels, make_extractor
    from taxokern.workflows._methods import describe_methods
    from taxokern.workflows._names import names_of
    from taxokern.workflows._next_steps import next_steps
    from taxokern.workflows._outputs import check_report, check_table_output
    from taxokern.workflows._piles import NAMED, UNNAMED, UNREADABLE
    from taxokern.workflows._predict import evaluate_model, find_similar, load_model, predict_rows
    from taxokern.workflows._reading import (
        class_sizes,
        describe_outcomes,
        describe_reading,
        row_noun,
    )
    from taxokern.workflows._select import select_features
    from taxokern.workflows._studies import analyze_views, compare_methods
    from taxokern.workflows._taxonomies import TaxonomyBuilder, build_taxonomy

_NAMES = {
    "_answers": ["Answer", "Explanation", "Neighbour", "explain_answers", "for_page", "read_items"],
    "_check": ["Findings", "check_data"],
    "_demo": ["Demo"],
    "_explain": ["explain_rows", "has_features", "importance_table"],
    "_features": ["write_features"],
    "_fit": ["fit_model"],
    "_gallery": ["BANDS", "Gallery"],
    "_gene_sets": ["shared_leaders", "top_sets"],
    "_handover": ["Extras"],
    "_images": ["describe_backbones", "learns_from_labels", "make_extractor"],
    "_methods": ["describe_methods"],
    "_names": ["names_of"],
    "_next_steps": ["next_steps"],
    "_outputs": ["check_report", "check_table_output"],
    "_piles": ["NAMED", "UNNAMED", "UNREADABLE"],
    "_predict": ["evaluate_model", "find_similar", "load_model", "predict_rows"],
    "_reading": ["class_sizes", "describe_outcomes", "describe_reading", "row_noun"],
    "_select": ["select_features"],
    "_studies": ["analyze_views", "compare_methods"],
    "_taxonomies": ["TaxonomyBuilder", "build_taxonomy"],
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES.items():
        if name in names:
            return getattr(import_module(f"taxokern.workflows.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
