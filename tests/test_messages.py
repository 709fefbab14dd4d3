import numpy as np
import pytest

from taxokern import MKLClassifier
from taxokern._messages import check_number, listed, require_choice, warn
from taxokern.exceptions import InputError, InputWarning


def test_text_is_quoted_and_long_lists_are_cut():
    assert listed([np.str_("1"), np.int64(1), "c", "d"], 2) == "'1', 1 and 2 more"
    assert listed([]) == "none"


def test_a_warning_points_at_the_caller():
    with pytest.warns(InputWarning, match="odd") as caught:
        warn("odd")
    assert caught[0].filename == __file__


def test_a_warning_about_the_training_rows_points_at_the_call_of_fit():
    X = np.random.default_rng(0).normal(size=(10, 2))
    X[0, 0] = np.nan
    with pytest.warns(InputWarning, match="missing") as caught:
        MKLClassifier(missing="impute").fit(X, np.arange(10) % 2)
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize(("what", "option"), [("missing", "missing"), ("The kernel", None)])
def test_a_wrong_choice_names_its_parameter(what, option):
    with pytest.raises(InputError, match="must be one of 'a'; got 'b'") as caught:
        require_choice(what, "b", ["a"])
    assert caught.value.option == option


def test_a_number_out_of_range_names_its_parameter():
    check_number(1, "cv", int, min_val=1)
    with pytest.raises(InputError, match="cv == 0, must be >= 1") as caught:
        check_number(0, "cv", int, min_val=1)
    assert caught.value.option == "cv"


def test_a_users_braces_are_no_place_for_the_row():
    assert str(InputError("'{row}' is NaN in row {row}.", row=3)) == "'{row}' is NaN in row 3."
