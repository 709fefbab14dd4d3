import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from taxokern import ImageFeatures, MKLClassifier, save
from taxokern.cli._app import _explain
from taxokern.features import FeatureSpec
from taxokern.files._output import atomic_write

resource = pytest.importorskip("resource")
RNG = np.random.default_rng(0)
KILLED_WRITER = """
import os, sys
from taxokern.files._output import atomic_write
with atomic_write(sys.argv[1]) as file:
    file.write(b"half")
    file.flush()
    os.kill(os.getpid(), 9)
"""


@contextmanager
def room_for(n_bytes):
    """No file can grow beyond this size, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_keeps_the_old_model(tmp_path):
    model, path = MKLClassifier().fit(RNG.random((40, 50)), np.arange(40) % 2), tmp_path / "m.tk"
    save(model, path)
    size = path.stat().st_size
    path.write_bytes(b"old")
    for room in 0, size // 2, size - 1:
        with room_for(room), pytest.raises(OSError, match="Free some space") as caught:
            save(model, path)
        assert _explain(caught.value).startswith(f"{path}: File too large, so it was not written")
        assert path.read_bytes() == b"old"
        assert list(tmp_path.iterdir()) == [path]


def test_a_cache_that_fills_up_loses_nothing():
    images = RNG.integers(256, size=(12, 32, 32, 3), dtype=np.uint8)
    spec = FeatureSpec("HoC", "rgb", ["8x8"])
    expected = ImageFeatures(spec, cache=False).fit_transform(images)["hoc-rgb-8x8"]
    with room_for(40_000), pytest.warns(UserWarning, match="cache in .* cannot be written"):
        cramped = ImageFeatures(spec).fit_transform(images)
    assert_array_equal(cramped["hoc-rgb-8x8"], expected)
    assert_array_equal(ImageFeatures(spec).fit_transform(images)["hoc-rgb-8x8"], expected)


def test_killed_writers_leave_the_old_file_and_one_draft_at_most(tmp_path):
    path = tmp_path / "m.tk"
    path.write_bytes(b"old")
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", KILLED_WRITER, path]).returncode == -9
        assert path.read_bytes() == b"old"
        assert len(list(tmp_path.iterdir())) == 2
    with atomic_write(path) as file:
        file.write(b"new")
    assert list(tmp_path.iterdir()) == [path]


def test_only_the_draft_of_a_living_writer_is_spared(tmp_path):
    path = tmp_path / "m.tk"
    with atomic_write(path) as slow:
        (draft,) = tmp_path.iterdir()
        same_pid = draft.with_suffix(".earlier.part")
        same_pid.touch()
        os.utime(same_pid, (0, 0))
        slow.write(b"slow")
        with atomic_write(path) as quick:
            quick.write(b"quick")
    assert path.read_bytes() == b"slow"
    assert list(tmp_path.iterdir()) == [path]
