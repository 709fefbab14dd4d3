"""Each stored class has a schema that accounts for all of it, and that lets it change."""

import ast
import inspect
import json
import runpy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal
from sklearn.base import BaseEstimator

import taxokern
from taxokern import load, save
from taxokern.model.format._schema import Schema, UnknownContentError
from taxokern.model.format._schemas import SCHEMAS
from taxokern.model.format._values import _KINDS, FORMAT_VERSION, encode

ROOT = Path(__file__).parents[2]
SCRIPT = runpy.run_path(str(ROOT / "scripts" / "make_model_fixtures.py"))
CURRENT = [schema for schema in SCHEMAS if isinstance(schema.cls, type)]
OURS = [schema for schema in CURRENT if schema.cls.__module__.startswith("taxokern")]

pytestmark = pytest.mark.filterwarnings("ignore:.*missing values", "ignore:.*several parents")


@pytest.fixture(scope="module")
def fitted():
    """One model of each kind, after it has predicted; the inputs; and the answers."""
    models, inputs = SCRIPT["fit_models"]()
    answers = {name: SCRIPT["answers"](name, model, inputs) for name, model in models.items()}
    models["backbone"] = load(ROOT / "tests" / "fixtures" / "format-1" / "backbone.tk")
    return models, inputs, answers


def test_names_and_classes_have_one_schema():
    assert len({s.name for s in SCHEMAS}) == len({s.cls for s in SCHEMAS}) == len(SCHEMAS)


def test_every_public_estimator_has_a_schema():
    packages = [taxokern, taxokern.features, taxokern.metric, taxokern.mkl, taxokern.model]
    public = [getattr(package, name) for package in packages for name in package.__all__]
    estimators = {cls for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)}
    assert estimators - {schema.cls for schema in SCHEMAS} == set()


def assigned_attributes(cls):
    """Every attribute that the source of `cls` and of its bases can set, in any branch."""
    for base in cls.__mro__:
        if base.__module__.startswith("taxokern"):
            yield from (k for k, v in vars(base).items() if isinstance(v, cached_property))
            for node in ast.walk(ast.parse(inspect.getsource(base))):
                is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
                if is_set and ast.unparse(node.value) == "self":
                    yield node.attr


@pytest.mark.parametrize("schema", OURS, ids=lambda schema: schema.name)
def test_a_schema_lists_what_the_source_sets(schema):
    parameters = {name.split("->")[-1] for name in schema.parameters.split()}
    assert parameters == set(inspect.signature(schema.cls).parameters)
    listed = {*schema.fields.values(), *schema.transient.split()}
    assert set(assigned_attributes(schema.cls)) - listed == set()
    assert {*schema.defaults, *schema.fixed} <= set(schema.fields)


def test_a_schema_lists_what_fitted_objects_have(fitted, monkeypatch):
    unlisted, extract = {}, Schema.extract

    def spy(schema, instance):
        unlisted.setdefault(schema.name, set()).update(schema.unlisted(instance))
        return extract(schema, instance)

    monkeypatch.setattr(Schema, "extract", spy)
    text = json.dumps(encode(fitted[0], []))
    assert set(unlisted) == {s.name for s in CURRENT}, "add an example to make_model_fixtures.py"
    set_by_the_user = {"note", "_sklearn_output_config"}
    assert [(s.name, name) for s in OURS for name in unlisted[s.name] - set_by_the_user] == []
    assert [kind for kind in _KINDS if f'{{"{kind}": ' not in text] == []
    assert "_default_test_size" not in text
    assert "_sklearn" not in text


def test_new_models_answer_alike_after_saving(fitted, tmp_path):
    models, inputs, answers = fitted
    for name, expected in answers.items():
        save(models[name], tmp_path / "model.tk")
        assert_equal(SCRIPT["answers"](name, load(tmp_path / "model.tk"), inputs), expected, name)


def test_the_script_leaves_a_released_folder_alone(tmp_path):
    (tmp_path / "exact.tk").write_text("released")
    with pytest.raises(SystemExit, match="must never change"):
        SCRIPT["main"](tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["released"]


class Grown(BaseEstimator):
    """An estimator that once had only `C`, `coef` and `log_`."""

    def __init__(self, C=1.0, metric="auto", verbose=False):
        self.C = C
        self.metric = metric
        self.verbose = verbose


GROWN = Schema(
    "Grown",
    Grown,
    parameters="C metric verbose",
    attributes="coef->weights_ metrics_",
    transient="log_",
    defaults={"metric": "none", "metrics_": []},
)


@pytest.mark.parametrize("version", [1, FORMAT_VERSION])
def test_an_old_file_gets_the_new_names_and_the_old_behaviour(version):
    parameters = {"C": 2, "metric": "none", "verbose": False}
    assert vars(GROWN.rebuild({"C": 2}, version)) == parameters
    old = GROWN.rebuild({"C": 2, "coef": 3, "log_": "text"}, version)
    assert vars(old) == parameters | {"weights_": 3, "metrics_": []}
    assert old.metrics_ is not GROWN.defaults["metrics_"]


def test_a_new_file_keeps_its_own_values_under_the_stored_names():
    new = Grown()
    new.weights_, new.metrics_, new.log_ = 3, [4], "text"
    fields = GROWN.extract(new)
    assert fields == {"C": 1.0, "metric": "auto", "verbose": False, "coef": 3, "metrics_": [4]}
    assert vars(GROWN.rebuild(fields, FORMAT_VERSION)) | {"log_": "text"} == vars(new)


def test_a_field_from_a_later_release_is_refused():
    with pytest.raises(UnknownContentError, match=r"unknown field Grown\.prior"):
        GROWN.rebuild({"C": 2, "prior": "uniform"}, FORMAT_VERSION)


def test_an_upgrade_converts_old_fields_before_the_check():
    @dataclass
    class Spread:
        deviation: float

    def upgrade(fields):
        if "variance" in fields:
            fields["deviation"] = np.sqrt(fields.pop("variance"))

    schema = Schema("Spread", Spread, "deviation", upgrade=upgrade, check=lambda s: s.deviation > 0)
    assert schema.rebuild({"variance": 9}, 1) == schema.rebuild({"deviation": 3}, 2) == Spread(3)
    with pytest.raises(ValueError, match="do not fit together"):
        schema.rebuild({"variance": 0}, 1)
