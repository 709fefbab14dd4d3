"""What other packages may import beside the public names. It can change in any release."""

from taxokern.workflows._demo import Demo
from taxokern.workflows._features import write_features
from taxokern.workflows._fit import fit_model
from taxokern.workflows._images import describe_backbones
from taxokern.workflows._predict import evaluate_model, find_similar, predict_rows
from taxokern.workflows._reading import class_sizes, row_noun
from taxokern.workflows._studies import analyze_views, compare_methods
from taxokern.workflows._taxonomies import build_taxonomy
