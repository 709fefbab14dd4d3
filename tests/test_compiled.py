import numpy as np
import pytest

from taxokern import _compiled
from taxokern.exceptions import FallbackWarning


def test_a_loop_is_cached_where_it_can_be():
    assert _compiled.compiled()(lambda x: x + 1).stats.cache_path


def test_a_loop_runs_without_a_place_for_its_cache():
    _compiled._warn_once_of_no_cache.cache_clear()
    # numba finds no folder for a function that has no file, whoever runs the test.
    total = eval(compile("lambda x: x.sum()", "<no file>", "eval"))
    with pytest.warns(FallbackWarning, match="NUMBA_CACHE_DIR") as caught:
        loops = [_compiled.compiled(fastmath=True)(total) for _ in range(2)]
    assert len(caught) == 1
    assert loops[0](np.arange(4)) == 6
    assert loops[0].targetoptions["nogil"]
