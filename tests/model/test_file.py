import datetime
import io
import json
import math
import pickle
import re
import zipfile
from decimal import Decimal
from fractions import Fraction
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, RepeatedStratifiedKFold, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from taxokern import LMNN, ImageFeatures, MKLClassifier, MKLClassifierCV, Views, load, save
from taxokern.exceptions import FallbackWarning
from taxokern.model.format._values import decode, encode

RNG = np.random.default_rng(0)
CODES = np.arange(36) % 3
TABLE = RNG.random((36, 6)) + CODES[:, None] / 2
X = Views({"dense": TABLE[:, :3], "counts": sparse.csr_array((9 * TABLE[:, 3:]).astype("u2"))})


def quick_cv(**settings):
    return MKLClassifierCV(ps=[2, math.inf], Cs=[1], n_jobs=1, **settings)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tk"


@pytest.fixture
def saved(path):
    save(MKLClassifier().fit(X, CODES), path)
    return path


def assert_survives(estimator, data, path):
    save(estimator, path)
    loaded = load(path)
    assert type(loaded) is type(estimator)
    for method in ("decision_function", "predict", "predict_proba"):
        if hasattr(estimator, method):
            before, after = getattr(estimator, method)(data), getattr(loaded, method)(data)
            assert_array_equal(after, before, strict=True)
    return loaded


def rewrite(path, edit, sign=False):
    """Change the members of the zip at `path`, and optionally renew its checksum."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    edit(members)
    if sign:
        del members["sha256"]
        members["sha256"] = sha256(b"".join(members.values())).hexdigest()
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def replacing(old, new):
    def edit(members):
        assert old in members["manifest.json"]
        members["manifest.json"] = members["manifest.json"].replace(old, new)

    return edit


def with_field(name, value):
    return replacing(b'"tol"', f'"{name}": {json.dumps(encode(value, []))}, "tol"'.encode())


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 10**30, 0.1, "é\udc80", math.inf, -math.inf, math.nan, b"\xff"],
        {1: "a", "1": (2, [3]), None: {"array": 0}, (1, 2): {4}},
        [slice(1, None, 2), range(3), Fraction(4, 3), Decimal("1.10")],
        [np.float32(0.1), np.float64(2), np.int8(-3), np.True_, np.str_("a"), np.str_("")],
        [datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3), np.datetime64("2020-01")],
        [pd.Timestamp("2020-01-02"), pd.Interval(0, 1), pd.Period("2020Q1"), pd.Timedelta("1h")],
        [pd.Index(["a", "b"], name="n"), pd.Series([True, False], index=["x", "y"])],
        np.array([["a", 1], [None, 2.5]], dtype=object),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_come_back_as_they_were(value):
    arrays = []
    text = json.dumps(encode(value, arrays), allow_nan=False)
    assert not any(array.dtype.hasobject for array in arrays)
    assert repr(decode(json.loads(text), arrays)) == repr(value)


@pytest.mark.parametrize(
    "y",
    [
        CODES,
        CODES == 0,
        CODES.astype(float),
        np.array(["007", "NA", "é"])[CODES],
        pd.Series(np.array(["a", "b", "c"])[CODES], dtype="category"),
        pd.get_dummies(pd.cut(CODES, 3)),
        pd.DataFrame({"p": CODES == 0, "q": np.where(np.arange(36) < 3, np.nan, CODES > 0)}),
    ],
    ids=["int", "bool", "float", "text", "category", "interval", "multilabel"],
)
def test_any_label_type(y, path):
    fitted = quick_cv().fit(X, y)
    assert_array_equal(assert_survives(fitted, X, path).classes_, fitted.classes_, strict=True)


def test_parameters_survive_and_refit_alike(path):
    frame = pd.DataFrame(TABLE, columns=list("abcdef"))
    views = {"names": frame.columns[:2], "slice": slice(2, 4), "mask": np.arange(6) > 3}
    fitted = MKLClassifier(p=math.inf, C=np.float32(2), views=views, class_weight={0: 2})
    loaded = assert_survives(fitted.fit(frame, CODES), frame, path)
    refitted = clone(loaded).fit(frame, CODES)
    assert_array_equal(refitted.decision_function(frame), fitted.decision_function(frame))


def test_precomputed_kernels(path):
    K = np.stack([TABLE @ TABLE.T, (TABLE @ TABLE.T) ** 2], axis=-1)
    assert_survives(MKLClassifier(views="precomputed").fit(K, CODES), K[:5], path)


@pytest.mark.parametrize(
    "cv", [StratifiedKFold(2, shuffle=True, random_state=np.random.RandomState(1)), GroupKFold(2)]
)
def test_splitters_survive(cv, path):
    groups = np.arange(36) // 6 if isinstance(cv, GroupKFold) else None
    loaded = assert_survives(quick_cv(cv=cv).fit(X, CODES, groups=groups), X, path)
    assert_array_equal(next(loaded.cv.split(X, CODES, groups)), next(cv.split(X, CODES, groups)))


def test_index_lists_survive(path):
    folds = [(range(18), list(range(18, 36))), (np.arange(18, 36), np.arange(18))]
    assert repr(assert_survives(quick_cv(cv=folds).fit(X, CODES), X, path).cv) == repr(folds)


@pytest.mark.parametrize(
    "cv", [RepeatedStratifiedKFold(n_splits=2, n_repeats=1), StratifiedKFold(2).split(TABLE, CODES)]
)
def test_a_cv_that_cannot_be_stored_is_replaced(cv, path):
    fitted = quick_cv(cv=cv).fit(X, CODES)
    with pytest.warns(FallbackWarning, match="saved model has cv=3"):
        assert assert_survives(fitted, X, path).cv == 3
    assert fitted.cv is cv


def test_pipeline_on_images(path):
    images = RNG.integers(256, size=(8, 24, 24, 3), dtype=np.uint8)
    steps = [("features", ImageFeatures()), ("skip", "passthrough"), ("mkl", MKLClassifier())]
    pipeline = Pipeline(steps).fit(images, np.arange(8) % 2)
    loaded = assert_survives(pipeline, images, path)
    assert loaded[0].fingerprint_ == pipeline[0].fingerprint_
    save(pipeline[0], path)
    assert load(path).fingerprint_ == pipeline[0].fingerprint_


def test_scikit_learns_settings_survive(path):
    with config_context(enable_metadata_routing=True):
        learner = quick_cv().set_fit_request(groups=True, sample_weight="weights")
    pipeline = make_pipeline(LMNN().set_output(transform="pandas"), learner).fit(TABLE, CODES)
    loaded = assert_survives(pipeline, TABLE, path)
    assert isinstance(loaded[0].transform(TABLE), pd.DataFrame)
    requests = loaded[1].get_metadata_routing().fit.requests
    assert requests == {"groups": True, "sample_weight": "weights", "unlabelled": None}
    with zipfile.ZipFile(path) as archive:
        assert not re.search(rb'"_(sklearn|metadata)', archive.read("manifest.json"))


def test_public_attributes_that_the_user_adds_survive(path):
    fitted = MKLClassifier().fit(X, CODES)
    fitted.trained_on, fitted._lock = datetime.date(2020, 1, 2), object()
    loaded = assert_survives(fitted, X, path)
    assert loaded.trained_on == fitted.trained_on
    assert not hasattr(loaded, "_lock")


def test_saving_again_gives_the_same_bytes(saved, tmp_path):
    save(load(saved), tmp_path / "again.tk")
    assert (tmp_path / "again.tk").read_bytes() == saved.read_bytes()


@pytest.mark.parametrize(
    ("estimator", "error", "message"),
    [
        (MKLClassifier(), NotFittedError, "MKLClassifier is not fitted"),
        (make_pipeline(ImageFeatures(), MKLClassifier()), NotFittedError, "ImageFeatures is not"),
        (StandardScaler().fit(TABLE), TypeError, "cannot hold an object of type StandardScaler"),
        ("model.tk", TypeError, "fitted estimator first"),
    ],
)
def test_a_refused_save_keeps_the_old_file(estimator, error, message, saved):
    before = saved.read_bytes()
    with pytest.raises(error, match=message):
        save(estimator, saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_foreign_files_are_refused(path):
    npz = io.BytesIO()
    np.savez(npz, a=TABLE)
    for content in (b"", b"item,label\n", pickle.dumps({}), npz.getvalue()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is not a taxokern model file"):
            load(path)


def test_a_cut_file_is_refused(saved):
    whole = saved.read_bytes()
    for length in (10, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged, cut short or altered"):
            load(saved)


def test_a_changed_byte_is_refused_or_harmless(saved):
    whole, scores, refused = saved.read_bytes(), load(saved).decision_function(X), 0
    for position in np.random.default_rng(0).integers(len(whole), size=200):
        changed = bytearray(whole)
        changed[position] ^= 0x55
        saved.write_bytes(changed)
        try:
            loaded = load(saved)
        except ValueError:
            refused += 1
        else:
            assert_array_equal(loaded.decision_function(X), scores)
    assert refused > 100


@pytest.mark.parametrize(
    ("edit", "sign", "message"),
    [
        (replacing(b'"format_version": 2', b'"format_version": 3'), False, "Upgrade taxokern"),
        (replacing(b'"missing": "error"', b'"missing": "impute"'), False, "checksum"),
        (lambda members: members.pop("arrays/0.npy"), False, "damaged"),
        (replacing(b'"MKLClassifier"', b'"pathlib.Path"'), True, "unknown kind 'pathlib.Path'"),
        (replacing(b'"tol"', b'"__class__"'), True, "field MKLClassifier.__class__.*Upgrade"),
        (replacing(b'{"array"', b'{"tensor"'), True, "unknown kind 'tensor'.*Upgrade taxokern"),
        (with_field("user attributes", {"__class__": 1}), True, "special attribute"),
        (with_field("user attributes", {"predict": 1}), True, "special attribute"),
        (with_field("scikit-learn settings", {"fit": {}}), True, "unknown setting 'fit'"),
    ],
)
def test_edited_files_are_refused(edit, sign, message, saved):
    rewrite(saved, edit, sign)
    with pytest.raises(ValueError, match=message):
        load(saved)


def test_a_pickled_array_is_never_loaded(saved):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{}], dtype=object), allow_pickle=True)
    rewrite(saved, lambda members: members.update({"arrays/0.npy": buffer.getvalue()}), sign=True)
    with pytest.raises(ValueError, match="Object arrays cannot be loaded"):
        load(saved)
