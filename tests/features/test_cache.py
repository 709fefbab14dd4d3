import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from PIL import Image
from scipy import sparse

from taxokern import ImageFeatures, load, save
from taxokern.features import FeatureCache, FeatureSpec, _cache
from taxokern.features._cache import Store, cache_key
from taxokern.features._classical.extractor import Handcrafted
from taxokern.features._images import content_hash

WORDS = FeatureSpec("BoW-C", "rgb", ["1x1"], words=8)
SPECS = [WORDS, FeatureSpec("HoC", "grey", ["2x2"])]
IMAGES = np.random.default_rng(0).integers(256, size=(6, 24, 24, 3), dtype=np.uint8)


def extracted(images=IMAGES, y=None, features=SPECS, **parameters):
    X = ImageFeatures(features, **parameters).fit_transform(images, y)
    return sparse.hstack([sparse.csr_array(X[name]) for name in X.names]).toarray()


@pytest.fixture
def work(monkeypatch):
    """Call it for the fits of codebooks and the images extracted since the last call."""
    done, fit, extract = [], Handcrafted._fit_codebooks, Handcrafted.extract

    def counted_fit(*arguments, **options):
        done.append("fit")
        return fit(*arguments, **options)

    def counted_extract(self, images, rows, **options):
        done.extend(rows)
        return extract(self, images, rows, **options)

    def work():
        since, done[:] = done[:], []
        return since

    monkeypatch.setattr(Handcrafted, "_fit_codebooks", counted_fit)
    monkeypatch.setattr(Handcrafted, "extract", counted_extract)
    return work


ALL = ["fit", *range(6)]


def test_nothing_is_done_twice(work):
    expected = extracted(cache=False)
    assert (work(), FeatureCache().size()) == (ALL, 0)
    for expected_work in (ALL, []):
        assert_array_equal(extracted(), expected)
        assert work() == expected_work
    extracted(random_state=1)
    assert work() == ALL
    extracted(features=[WORDS])
    assert work() == ALL


def test_files_are_known_by_content(work, tmp_path):
    paths = [tmp_path / f"{row}.png" for row in range(3)]
    for path, image in zip(paths, IMAGES, strict=False):
        Image.fromarray(image).save(path)
    features = ImageFeatures(SPECS).fit(paths)
    features.transform(paths)
    work()
    renamed = paths[0].rename(tmp_path / "renamed.png")
    Image.fromarray(IMAGES[5]).save(paths[1])
    X = features.transform([renamed, paths[1], paths[2], shutil.copy(paths[1], paths[0])])
    assert work() == [1]
    fresh = features.set_params(cache=False).transform(IMAGES[[0, 5, 2, 5]])
    assert_array_equal(X["hoc-grey-2x2"], fresh["hoc-grey-2x2"])


def test_only_a_forest_depends_on_labels(work):
    forest = FeatureSpec("BoW-C", "rgb", ["1x1"], words=40, codebook="forest")
    for features, expected in ((forest, ALL), (WORDS, [])):
        extracted(y=[0, 1] * 3, features=features)
        work()
        extracted(y=[0, 0, 0, 1, 1, 1], features=features)
        assert work() == expected


@pytest.mark.filterwarnings("ignore:Cannot read")
def test_codebooks_that_skipped_an_image_last_only_while_it_is_unreadable(
    work, tmp_path, monkeypatch
):
    images = [tmp_path / "large.png", *IMAGES]
    Image.fromarray(np.vstack(IMAGES)).save(images[0])
    features = ImageFeatures(WORDS, on_error="absent")
    with monkeypatch.context() as patch:
        patch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
        without = features.fit(images).fingerprint_
        assert (features.fit(images).fingerprint_, work()) == (without, ["fit"])
        with pytest.raises(ValueError, match=r"large\.png"):
            ImageFeatures(WORDS).fit(images)
    fresh = ImageFeatures(WORDS, cache=False).fit(images).fingerprint_
    assert features.fit(images).fingerprint_ == fresh != without


def test_equal_bytes_that_look_different_have_different_hashes():
    plain = Image.fromarray(IMAGES[0]).convert("P")
    recoloured, see_through, turned = plain.copy(), plain.copy(), plain.copy()
    recoloured.putpalette(plain.getpalette()[::-1])
    see_through.info["transparency"] = 0
    turned.getexif()[0x0112] = 6
    arrays = IMAGES[0], IMAGES[0].reshape(12, 48, 3), IMAGES[0].view(np.int8)
    images = [plain, recoloured, see_through, turned, *arrays]
    assert len({content_hash(image, 0) for image in images}) == len(images)
    assert content_hash(np.asfortranarray(IMAGES[0]), 0) == content_hash(IMAGES[0], 1)


def test_an_interrupted_run_resumes(work, monkeypatch):
    extract = Handcrafted.extract

    def interrupted(self, images, rows, **options):
        yield from extract(self, images, rows[:4], **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Handcrafted, "extract", interrupted)
        with pytest.raises(KeyboardInterrupt):
            extracted()
    work()
    extracted()
    assert work() == [4, 5]


def test_a_damaged_entry_is_replaced(work):
    expected = extracted()
    with closing(sqlite3.connect(FeatureCache().path)) as database, database:
        key, data = database.execute("SELECT * FROM entries ORDER BY rowid DESC").fetchone()
        flipped = data[:-1] + bytes([data[-1] ^ 1])
        database.execute("UPDATE entries SET data = ? WHERE key = ?", [flipped, key])
    work()
    with pytest.warns(UserWarning, match=r"damaged entries \(1\)"):
        assert_array_equal(extracted(), expected)
    extracted()
    assert work() == [5]


@pytest.mark.parametrize("fault", ["garbage", "cut short", "no folder", "read-only", "full"])
def test_a_faulty_cache_costs_a_notice(fault, cache_folder, monkeypatch):
    expected, path = extracted(cache=False), FeatureCache().path
    extracted(random_state=1)
    if fault == "garbage":
        path.write_bytes(b"no database" * 500)
    elif fault == "cut short":
        path.write_bytes(path.read_bytes()[:5000])
    elif fault == "no folder":
        shutil.rmtree(cache_folder)
        cache_folder.touch()
    else:  # SQLite's own limits, because permissions do not hold back root
        pragma = {"read-only": "query_only = ON", "full": "max_page_count = 1"}[fault]
        connect = _cache._connect
        monkeypatch.setattr(
            _cache,
            "_connect",
            lambda path: connect(path).execute(f"PRAGMA {pragma}").connection,
        )
    with pytest.warns(UserWarning, match="The feature cache in .* cannot be"):
        assert_array_equal(extracted(), expected)


def test_the_least_recently_used_go_first():
    cache, keys = FeatureCache(max_gb=0.00036), [cache_key(str(n)) for n in range(5)]
    record = {"a": np.arange(25_000, dtype=np.int32), "b": np.empty((0, 2), np.float16)}
    with Store(cache) as store:
        for key in keys[:3]:
            store.write(key, record)
        assert_equal(store.read(keys[:1]), {keys[0]: record})
        store.write(keys[3], record)
        store.write(keys[4], {"larger than the cache": np.zeros(50_000)})
        assert list(store.read(keys)) == [keys[0], keys[2], keys[3]]
    assert 300_000 < cache.size() <= 360_000


def test_threads_share_a_new_cache():
    expected = extracted(cache=False)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: extracted(), range(4)):
            assert_array_equal(result, expected)


WRITER = """
import itertools, sys, time, numpy as np
from taxokern.features._cache import FeatureCache, Store, cache_key
with Store(FeatureCache()) as store:
    for n in itertools.count():
        store.write(cache_key(sys.argv[1], str(n % 50)), {"a": np.full(9000, n % 50)})
        time.sleep(0.001)
        if n == 60:
            print(store.writable, flush=True)
"""


@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_two_writers_that_are_killed():
    command = [sys.executable, "-c", WRITER]
    writers = [subprocess.Popen([*command, name], stdout=subprocess.PIPE) for name in "ab"]
    try:
        assert [writer.stdout.readline().strip() for writer in writers] == [b"True"] * 2
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    values = {cache_key(name, str(n)): n for name in "ab" for n in range(50)}
    with Store(FeatureCache()) as store:
        assert_equal(
            store.read(values), {key: {"a": np.full(9000, n)} for key, n in values.items()}
        )


def test_settings(tmp_path, monkeypatch, work):
    monkeypatch.setenv("TAXOKERN_CACHE", "off")
    for cache in (True, True, tmp_path):
        extracted(cache=cache)
        assert work() == ALL
    extracted(cache=FeatureCache(tmp_path))
    assert work() == []
    with pytest.raises(ValueError, match="cache must be True, False"):
        extracted(cache=20)
    monkeypatch.setenv("TAXOKERN_CACHE_GB", "5GB")
    with pytest.raises(ValueError, match="TAXOKERN_CACHE_GB must be a positive number"):
        extracted(cache=tmp_path)


def test_a_model_file_forgets_the_machine(tmp_path):
    features = ImageFeatures(SPECS, cache=FeatureCache(tmp_path), device="cuda").fit(IMAGES)
    save(features, tmp_path / "features.tk")
    loaded = load(tmp_path / "features.tk")
    assert (loaded.cache, loaded.device, features.device) == (True, "cpu", "cuda")
    assert loaded.features == SPECS
