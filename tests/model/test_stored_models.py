"""The models in tests/fixtures: as they are, in many threads, and with their contents changed.

The first release wrote both format-1 and format-1-variants.
"""

import inspect
import io
import json
import math
import re
import runpy
import zipfile
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import average_precision_score
from sklearn.pipeline import Pipeline

from taxokern import MKLClassifier, TreeOfMetrics, Views, load, save
from taxokern.cli import main
from taxokern.evaluation import evaluate
from taxokern.model import Model
from taxokern.model.format._schema import Schema
from taxokern.model.format._schemas import SCHEMAS
from taxokern.model.format._values import decode, encode
from taxokern.report import write_report
from taxokern.selection._internal import summary_of

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "tests" / "fixtures" / "format-1"
VARIANTS = FOLDER.with_name("format-1-variants")
SCRIPT = runpy.run_path(str(ROOT / "scripts" / "make_model_fixtures.py"))
INPUTS = dict(np.load(FOLDER / "inputs.npz"))
FILES = sorted(FOLDER.parent.glob("format-*/*.tk"))
LABELS = SCRIPT["CLASSES"][np.arange(8) % 4]

pytestmark = pytest.mark.filterwarnings("ignore:.*missing values")
each_file = pytest.mark.parametrize("path", FILES, ids=lambda p: f"{p.parent.name}/{p.stem}")


def members_of(name):
    with zipfile.ZipFile(FOLDER / f"{name}.tk") as archive:
        return {member: archive.read(member) for member in archive.namelist()[:-1]}


def signed(members, path):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
        archive.writestr("sha256", sha256(b"".join(members.values())).hexdigest())
    return path


def inputs_of(path):
    return dict(np.load(path.with_name("inputs.npz")))


def assert_answers_as_released(model, path):
    name, stored = path.stem, np.load(path.with_name("answers.npz"))
    found = SCRIPT["answers"](name, model, inputs_of(path))
    expected = {k.partition(".")[2]: stored[k] for k in stored if k.startswith(f"{name}.")}
    assert expected
    for key, values in expected.items():
        if values.dtype.kind == "f":
            # With other rounding, a descriptor between two visual words may change sides.
            tolerance = 0.02 if name == "images" else 1e-3
            assert_allclose(found[key], values, rtol=tolerance, atol=tolerance, err_msg=key)
        else:
            assert_array_equal(found[key], values, err_msg=key)


@each_file
def test_a_stored_model_answers_as_it_did(path):
    assert_answers_as_released(load(path), path)


@each_file
def test_a_stored_model_is_cloned_configured_and_saved_again(path, tmp_path):
    model = load(path)
    assert re.sub(r"0x\w+", "", repr(clone(model))) == re.sub(r"0x\w+", "", repr(model))
    threads = {name: 1 for name in model.get_params() if name.endswith("n_jobs")}
    assert_answers_as_released(model.set_params(**threads), path)
    save(model, tmp_path / "again.tk")
    again = load(tmp_path / "again.tk")
    assert {name: again.get_params()[name] for name in threads} == threads != {}
    assert_answers_as_released(again, path)


def add_parameter(cls, monkeypatch):
    init, signature = cls.__init__, inspect.signature(cls.__init__)

    def new_init(self, *arguments, added="default", **options):
        init(self, *arguments, **options)
        vars(self)["added"] = added

    added = inspect.Parameter("added", inspect.Parameter.KEYWORD_ONLY, default="default")
    new_init.__signature__ = signature.replace(parameters=[*signature.parameters.values(), added])
    monkeypatch.setattr(cls, "__init__", new_init)


@each_file
def test_a_stored_model_answers_alike_after_its_classes_gain_a_parameter(path, monkeypatch):
    for schema in SCHEMAS:
        if isinstance(schema.cls, type) and schema.cls.__module__.startswith("taxokern"):
            add_parameter(schema.cls, monkeypatch)
    model = load(path)
    assert {v for k, v in clone(model).get_params().items() if k.endswith("added")} == {"default"}
    assert_answers_as_released(model, path)


@each_file
def test_a_stored_model_has_every_attribute_of_a_new_one(path, monkeypatch):
    """An attribute that is added to a schema needs a default or an upgrade."""
    lacking, rebuild = set(), Schema.rebuild

    def spy(schema, fields, version):
        instance = rebuild(schema, fields, version)
        is_template = isinstance(instance, BaseEstimator) and not any(f[-1] == "_" for f in fields)
        if isinstance(schema.cls, type) and not is_template:
            lacking.update(name for name in schema.fields.values() if not hasattr(instance, name))
        return instance

    monkeypatch.setattr(Schema, "rebuild", spy)
    load(path)
    assert lacking <= {"feature_names_in_", "n_features_in_"}  # these depend on the input's type


def as_model(stored, X, y):
    """Return a `Model` around a stored learner, as the command line reads nothing else."""
    model = Model(MKLClassifier()).fit(X, y)
    model.learner_ = stored
    model.items_ = np.arange(1000).astype(str)  # names for the rows that it was trained on
    if isinstance(stored, Pipeline):
        model.attributes_, model.learner_ = stored
    model.taxonomy_ = getattr(stored, "taxonomy", None)
    return model


def evaluate_with_report(model_file, *data):
    with pytest.raises(SystemExit) as stop:
        main(["evaluate", *map(str, [model_file, *data]), "--json", "--report", "report.html"])
    return stop.value.code


@pytest.mark.parametrize(
    "name",
    [
        "taxonomy",
        "images",
        "exact",
        "landmarks",
        "multi-label",
        "precomputed",
        "attributes",
        "tree-cv",
        "forest",
    ],
)
def test_a_stored_model_is_evaluated_with_a_report(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path, X = FOLDER / f"{name}.tk", SCRIPT["input_for"](name, INPUTS)
    stored, answers = load(path), np.load(FOLDER / "answers.npz")
    labels = {"label": LABELS}
    if name == "multi-label":
        labels = {
            "label": np.c_[np.arange(8) % 4 < 2, np.arange(8) % 2],
            "concepts": ["pet", "loud"],
        }
    if name == "images":
        for row, label in enumerate(LABELS):
            Path("data", label).mkdir(parents=True, exist_ok=True)
            Image.fromarray(X[row]).save(Path("data", label, f"{row}.png"))
    else:
        blocks = {"table": INPUTS["table"], "counts": INPUTS["counts"], "words": INPUTS["counts"]}
        if name == "precomputed":
            blocks = {f"kernel{index}": X[..., index] for index in range(2)}
        np.savez("data.npz", **blocks, **labels)
        if not isinstance(stored, Model):
            save(as_model(stored, Views(blocks), LABELS), path := tmp_path / "model.tk")
    assert evaluate_with_report(path, "data" if name == "images" else "data.npz") == 0
    scores = json.loads(capsys.readouterr().out)
    if name == "multi-label":
        expected = average_precision_score(labels["label"], answers[f"{name}.decision_function"])
        assert scores["mean_ap"] == pytest.approx(expected)
    else:
        assert scores["accuracy"] == pytest.approx(np.mean(answers[f"{name}.predict"] == LABELS))
    assert all(str(label) in Path("report.html").read_text("utf-8") for label in stored.classes_)


@pytest.mark.parametrize("name", ["gaps", "gaps-tree"])
def test_a_stored_model_with_missing_views_gets_a_report(name, tmp_path):
    path, X = VARIANTS / f"{name}.tk", SCRIPT["input_for"](name, INPUTS)
    predicted = np.load(path.with_name("answers.npz"))[f"{name}.predict"]
    result = evaluate(load(path), X, predicted)
    write_report(result, tmp_path / "report.html")
    assert result.scores["accuracy"] == 1
    assert "pet" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["backbone", "lmnn", "multi-metric-lmnn", "tree"])
def test_evaluate_explains_that_a_stored_part_is_not_a_model(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", table=INPUTS["table"], label=LABELS)
    assert evaluate_with_report(FOLDER / f"{name}.tk", "data.npz") == 1
    assert f"holds a {type(load(FOLDER / f'{name}.tk')).__name__}" in capsys.readouterr().err


def test_settings_and_a_users_attribute_are_read_from_format_1():
    frame = SCRIPT["input_for"]("frame", INPUTS)
    assert list(load(VARIANTS / "frame-lmnn.tk")[0].transform(frame))[:2] == ["lmnn0", "lmnn1"]
    annotated = load(VARIANTS / "frame.tk")
    assert (annotated.note, list(annotated.feature_names_in_)) == ("set by the user", list("abcd"))


def test_stored_values_and_splitters_still_work():
    metadata = load(FOLDER / "taxonomy.tk").metadata
    assert repr(metadata["values"]) == repr(SCRIPT["plain_values"]())
    rows = np.arange(SCRIPT["N_TRAIN"])
    for stored, fresh in zip(metadata["splitters"], SCRIPT["splitters"](), strict=True):
        groups = rows // 6 if "Group" in type(fresh).__name__ else None
        folds = [list(cv.split(rows, rows % 2, groups)) for cv in (stored, fresh)]
        assert len(folds[0]) == len(folds[1])
        assert vars(stored).keys() == vars(fresh).keys()


def test_the_fixtures_are_small():
    assert sum(path.stat().st_size for path in FOLDER.parent.glob("format-1*/*")) < 10**6


@pytest.mark.parametrize(
    "name", ["taxonomy", "landmarks", "tree", "forest", "images", "photo-tree"]
)
def test_eight_threads_predict_as_one_does(name, tmp_path):
    path, X = FOLDER / f"{name}.tk", SCRIPT["input_for"](name, INPUTS)
    if name == "photo-tree":
        path, X = tmp_path / "tree.tk", INPUTS["images"]
        features = load(FOLDER / "images.tk").features
        save(Model(TreeOfMetrics(), features=features).fit(X, np.arange(8) % 2), path)
    serial, shared = load(path), load(path)  # whatever is built on first use is not built yet
    parts = [X[np.roll(np.arange(8), shift)[: 2 + shift % 3]] for shift in range(16)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(shared.predict_proba, parts, timeout=300))
    if getattr(serial, "features_", None) is not None:
        serial.features_.set_params(cache=False)
    for part, probabilities in zip(parts, found, strict=True):
        assert_array_equal(probabilities, serial.predict_proba(part))


def put(array, place, value):
    array[place] = value


def histograms(model):
    return model.kernels_.views_[1].factors["counts"].rows


def codebook(model, number):
    return list(model.features_.extractors_[0].codebooks.values())[number]


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("exact", lambda m: put(histograms(m).steps, 0, 12)),
        ("exact", lambda m: put(histograms(m).starts, 1, 10**9)),
        ("exact", lambda m: put(histograms(m).starts, 0, -9)),
        ("exact", lambda m: setattr(histograms(m), "values", histograms(m).values[:-1])),
        ("exact", lambda m: setattr(histograms(m), "factors", np.ones(999))),
        ("exact", lambda m: setattr(histograms(m), "n_bins", 999)),
        ("exact", lambda m: setattr(m.kernels_.views_[1], "row_weights", np.ones(999))),
        ("exact", lambda m: setattr(m.kernels_.validators_["counts"], "n_columns", 3)),
        ("exact", lambda m: put(m.kernels_.views_[2].factors["words"].rows.indices, 0, 12)),
        ("images", lambda m: put(codebook(m, 0).starts, 1, 0)),
        ("images", lambda m: put(codebook(m, 0).starts, -1, 999)),
        ("images", lambda m: setattr(codebook(m, 0), "words", codebook(m, 0).words[:, :2])),
        ("images", lambda m: put(codebook(m, 1).roots, 0, 999)),
        ("images", lambda m: put(codebook(m, 1).children, (0, 1), 999)),
        ("images", lambda m: put(codebook(m, 1).children, (0, 1), 0)),
        ("images", lambda m: put(codebook(m, 1).entries, 0, 45)),
        ("images", lambda m: put(codebook(m, 1).leaf_words, -1, -1)),
        ("images", lambda m: vars(m.features_.extractors_[0].specs[0]).update(tilings=[(0, 1)])),
        ("tree", lambda m: put(m.taxonomy_.parents, 1, 2)),
        ("tree", lambda m: put(m.taxonomy_._tree.parents, 1, 1)),
    ],
)
def test_parts_that_do_not_fit_are_refused(name, spoil, tmp_path):
    model = load(FOLDER / f"{name}.tk")
    spoil(model)
    save(model, tmp_path / "spoilt.tk")
    with pytest.raises(ValueError, match=r"spoilt\.tk is damaged"):
        load(tmp_path / "spoilt.tk")


@pytest.mark.parametrize("attribute", [b'"predict"', b'"__class__"'])
def test_a_format_1_file_cannot_replace_parts_of_the_class(attribute, tmp_path):
    members = members_of("exact")
    members["manifest.json"] = members["manifest.json"].replace(b'"tol"', attribute)
    with pytest.raises(ValueError, match="special attribute"):
        load(signed(members, tmp_path / "edited.tk"))


def test_a_users_private_attribute_is_read_from_format_1(tmp_path):
    members = members_of("exact")
    manifest = json.loads(members["manifest.json"])
    manifest["estimator"]["object"][1]["_batch"] = "June"
    members["manifest.json"] = json.dumps(manifest).encode()
    assert load(signed(members, tmp_path / "noted.tk"))._batch == "June"


def test_positions_that_scipy_and_numpy_leave_unchecked_are_refused():
    arrays = []
    empty = encode(sparse.csr_array((2, 2)), arrays)
    arrays[2][1] = 10**9
    with pytest.raises(ValueError, match=r"out of order|non-decreasing"):
        decode(empty, arrays)
    generator = encode(np.random.RandomState(0), arrays)
    generator["random-state"][0]["tuple"][2] = -(10**9)
    with pytest.raises(ValueError, match="out of range"):
        decode(generator, arrays)


def places_in(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places_in(node[key])


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
@pytest.mark.parametrize("name", ["exact", "taxonomy", "images"])
def test_any_edit_with_a_new_checksum_loads_or_is_refused(name, tmp_path):
    rng, refusals = np.random.default_rng(0), []
    strays = [None, -1, 10**30, math.pi, "x", [], {}, {"array": 0}, {"array": 999}, {"x": []}]
    members = members_of(name)
    for turn in range(50):
        if turn % 2:
            manifest = json.loads(members["manifest.json"])
            places = list(places_in(manifest))
            node, key = places[rng.integers(len(places))]
            node[key] = strays[rng.integers(len(strays))]
            edit = {"manifest.json": json.dumps(manifest).encode()}
        else:
            member = rng.choice(list(members)[1:])
            data = bytearray(members[member])
            data[rng.integers(70)] = rng.choice(list(b"(),:'\\9-\0"))  # in the array's header
            edit = {member: bytes(data)}
        try:
            load(signed(members | edit, tmp_path / "edited.tk"))
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) > 15
    assert all("edited.tk" in message for message in refusals)


def test_an_array_that_claims_a_huge_shape_is_refused(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(header, claim)
    path = signed(members_of("exact") | {"arrays/0.npy": header.getvalue()}, tmp_path / "m.tk")
    with pytest.raises(ValueError, match=r"damaged.*has only 128 bytes"):
        load(path)


def test_the_prior_of_an_old_model_is_its_class_counts_unless_it_had_class_weights():
    learner = load(FOLDER / "taxonomy.tk")
    learner = getattr(learner, "learner_", learner)
    decider = learner.decider_
    assert_array_equal(decider.class_totals, decider.rows_below[decider.class_nodes])
    schema = next(schema for schema in SCHEMAS if schema.name == "MKLClassifierCV")
    weighted = schema.rebuild(schema.extract(learner) | {"class_weight": "balanced"}, 2)
    assert weighted.decider_.class_totals is None


def test_models_of_the_first_release_have_no_held_out_scores():
    models = [model for path in FOLDER.glob("*.tk") if isinstance(model := load(path), Model)]
    assert {summary_of(model).performance for model in models} == {None}


def test_a_model_of_the_first_release_refits_by_its_own_method():
    assert clone(load(FOLDER / "landmarks.tk")).metric == "none"
