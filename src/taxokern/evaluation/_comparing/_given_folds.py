"""The user's own folds: a value per row, a number, a splitter, or (train, test) pairs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from taxokern._messages import count, listed, warn
from taxokern.exceptions import InputError, ReliabilityWarning
from taxokern.selection._internal import Fold, Targets, group_codes, make_folds

_ALWAYS_TRAINED = "-1"  # as in scikit-learn's PredefinedSplit


def given_folds(folds: Any, targets: Targets, groups: Any, random_state: Any) -> dict[str, Fold]:
    """Return the training and the test rows by the fold's name, and warn of what is unusual."""
    n_rows = len(targets.matrix)
    if isinstance(folds, Iterable) and not isinstance(folds, str):
        folds = list(folds)
    if isinstance(folds, list) and folds and all(map(pd.api.types.is_scalar, folds)):
        named = _of_column(folds, n_rows)
    else:
        try:
            pairs = make_folds(folds, targets, groups, random_state)
        except InputError as error:
            if "cv" not in (words := str(error).split(" ")):
                raise
            words[words.index("cv")] = "folds"
            raise InputError(" ".join(words), option="folds") from None
        named = {str(number): pair for number, pair in enumerate(pairs)}
    if not named:
        raise InputError("No rows can be held out in these folds.", option="folds")

    trained, tested = np.zeros((2, n_rows), bool)
    for name, (train, test) in named.items():
        if len(both := np.intersect1d(train, test)):
            message = f"Fold {name} tests on {count(len(both), 'row')} that it also trains on."
            raise InputError(f"{message} Keep the two apart.", option="folds")
        trained[train] = tested[test] = True
    if n_unused := np.count_nonzero(~trained & ~tested):
        warn(
            f"Rows without a fold: {n_unused:,} of {n_rows:,}. They are left out, so no method "
            "trains or is tested on them."
        )
    if len(named) > 1 and (n_untested := np.count_nonzero(trained & ~tested)):
        warn(f"Rows that are trained on, but never tested: {n_untested:,} of {n_rows:,}.")
    _warn_of_divided(named.values(), group_codes(groups, n_rows))
    return named


def _of_column(values: list[Any], n_rows: int) -> dict[str, Fold]:
    if len(values) != n_rows:
        message = f"folds has {count(len(values), 'value')}, but there are {n_rows:,} rows."
        raise InputError(message, option="folds")
    texts = np.array([_text(value) for value in values])
    lower = np.char.lower(texts)
    if {*lower} - {""} == {"train", "test"}:
        return {"test": (np.flatnonzero(lower == "train"), np.flatnonzero(lower == "test"))}
    names = sorted({*texts.tolist()} - {"", _ALWAYS_TRAINED}, key=lambda name: (len(name), name))
    if len(names) + (_ALWAYS_TRAINED in texts) < 2:
        message = f"The rows must lie in two or more folds, but theirs are: {listed(names)}."
        raise InputError(message, option="folds")
    return {
        name: (np.flatnonzero((texts != name) & (texts != "")), np.flatnonzero(texts == name))
        for name in names
    }


def _text(value: Any) -> str:
    """Spell a fold's name. A column with empty cells is often saved as 1.0, 2.0 and so on."""
    if pd.isna(value):
        return ""
    text = str(value).strip()
    whole, _, decimals = text.partition(".")
    is_whole = whole.lstrip("-").isdigit() and not decimals.strip("0")
    return whole if is_whole else text


def _warn_of_divided(folds: Iterable[Fold], group_of: np.ndarray) -> None:
    divided = {g for train, test in folds for g in np.intersect1d(group_of[train], group_of[test])}
    if divided:
        warn(
            f"The folds divide {len(divided):,} of {count(group_of.max() + 1, 'group')} between "
            "training and test rows. A method can then recognise a group, such as a patient or the "
            "copies of a row, so the scores may be too high.",
            ReliabilityWarning,
        )
