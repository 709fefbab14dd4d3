"""A row whose values are all missing keeps its place among the rows to predict."""

import numpy as np
import pandas as pd
import pytest

from taxokern.datasets import read_dataset


@pytest.mark.parametrize("row", [0, 2])
@pytest.mark.parametrize(("separator", "width"), [(",", 1), (",", 3), ("\t", 3)])
def test_a_row_of_missing_values_keeps_its_number(tmp_path, row, separator, width):
    values = np.arange(4.0 * width).reshape(4, width) + 0.5
    values[row] = np.nan
    frame = pd.DataFrame(values, columns=["a", "b", "c"][:width])
    frame.to_csv(tmp_path / "new.csv", sep=separator, index=False)
    data = read_dataset(tmp_path / "new.csv", labelled=False)
    assert list(data.items) == ["1", "2", "3", "4"]
    np.testing.assert_array_equal(data.X["new"], values)


@pytest.mark.parametrize(
    "text", ["a,b\n1,2\n\n3,4\n", ",\na,b\n1,2\n3,4\n,\n", "id,a,b\nx,1,2\n,,\ny,3,4\n"]
)
def test_blank_lines_margins_and_gaps_between_ids_are_not_rows(tmp_path, text):
    (tmp_path / "new.csv").write_text(text)
    data = read_dataset(tmp_path / "new.csv", labelled=False)
    np.testing.assert_array_equal(data.X["new"], [[1, 2], [3, 4]])
