import numpy as np

from taxokern._messages import listed


def test_text_is_quoted_and_long_lists_are_cut():
    assert listed([np.str_("1"), np.int64(1), "c", "d"], 2) == "'1', 1 and 2 more"
    assert listed([]) == "none"
