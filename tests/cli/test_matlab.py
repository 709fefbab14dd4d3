import numpy as np
import pandas as pd
from scipy import io, sparse


def test_fit_and_predict(run, table):
    views = np.empty(2, object)
    views[0], views[1] = table[["x", "y"]].to_numpy().T, sparse.csc_array(table[["z"]].to_numpy().T)
    io.savemat("train.mat", {"X": views, "Y": np.arange(60) % 3 + 1})
    assert "60 rows, 3 labels" in run("fit", "train.mat", "-o", "m.tk", "-p", "2", "-C", "1").out
    views[0], views[1] = views[0][:, :5], views[1][:, :5]
    io.savemat("new.mat", {"X": views})
    run("predict", "m.tk", "new.mat", "-o", "answers.csv")
    assert pd.read_csv("answers.csv")["label"].tolist() == [1, 2, 3, 1, 2]
    assert "100.0" in run("evaluate", "m.tk", "train.mat").out
