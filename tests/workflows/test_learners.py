from dataclasses import fields

import pytest

from taxokern import InputError
from taxokern.workflows._fit import METHODS, make_learner
from taxokern.workflows._internal import Options
from taxokern.workflows._options import LearnerOptions, Method, Metric, MKLOptions, Rule, RunOptions

# For each option: a value, and the parameter that it must become.
VALUES = {
    "background": (["mud"], "background", ["mud"]),
    "metric": (Metric.diagonal, "metric", "diagonal"),
    "rule": (Rule.paper, "rule", "paper"),
    "class_weight": (["a=2"], "class_weight", {"a": 2}),
    "p": (["2,1", "3/2"], "ps", [1, 1.5, 2]),
    "C": (["3"], "Cs", [3]),
    "full_grid": (True, "full_grid", True),
    "kernel": (["a=chi2"], "kernel", {"a": "chi2"}),
    "scale": (["l1"], "scale", "l1"),
    "memory": ("1GB", "max_memory", "1GB"),
    "landmarks": (7, "landmarks", 7),
}
OF_MKL = {field.name for field in fields(MKLOptions)}


def test_each_option_has_a_case():
    of_learner = {field.name for field in fields(LearnerOptions)}
    tested_elsewhere = {"method", "cv", "attributes", "use_unlabelled", "names"}
    assert (OF_MKL | of_learner) - set(VALUES) == tested_elsewhere


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("method", Method)
def test_an_option_reaches_the_learner_or_is_refused(method, name):
    value, parameter, expected = VALUES[name]
    of_mkl, of_learner = ({name: value}, {}) if name in OF_MKL else ({}, {name: value})
    learner = LearnerOptions(method, cv=5, **of_learner)
    options = Options(learner=learner, mkl=MKLOptions(**of_mkl), run=RunOptions(3, 2))
    if name in METHODS[method].options:
        found = make_learner(options).get_params()
        assert (found[parameter], type(found[parameter])) == (expected, type(expected))
        assert (found["cv"], found["random_state"], found["n_jobs"]) == (5, 3, 2)
    else:
        with pytest.raises(InputError, match="applies only to --method") as caught:
            make_learner(options)
        assert caught.value.option.lstrip("-") == name.replace("_", "-")
