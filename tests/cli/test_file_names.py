"""Tables whose own file names are not UTF-8."""

from pathlib import Path

import pandas as pd
import pytest

from taxokern.model import load


def test_a_view_is_named_as_in_a_url(run, table):
    names = ["g\udce9ne.csv", "other.csv"]
    try:
        Path(names[0]).write_text(table.to_csv(index=False))
    except (OSError, UnicodeError):
        pytest.skip("This file system takes only Unicode names.")
    table[["id"]].assign(z=[i % 7 / 2 for i in range(len(table))]).to_csv(names[1], index=False)
    run("fit", *names, "-o", "m.tk")
    assert list(load("m.tk").block_names_) == ["g%E9ne", "other"]
    run("predict", "m.tk", *names, "-o", "p.csv")
    assert pd.read_csv("p.csv")["label"].str.lstrip("'").tolist() == table["label"].tolist()
