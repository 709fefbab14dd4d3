import numpy as np
import pytest
from numpy.testing import assert_array_equal

from taxokern import InputError
from taxokern.datasets import read_dataset


def test_a_table_is_one_view_without_its_id_label_and_group(write):
    write("leaf.csv", "ID,a,site,Label,b\n07,1,1,x,2\n08,3,2,NA,\n")
    data = read_dataset("leaf.csv", groups="site")
    assert (data.items, data.X.columns) == (["07", "08"], {"leaf": ["a", "b"]})
    assert_array_equal(data.X["leaf"], [[1, 2], [3, np.nan]])
    assert (data.y.tolist(), data.groups.tolist()) == (["x", "NA"], ["1", "2"])


@pytest.mark.filterwarnings("ignore:The tables hold")
def test_tables_are_joined_on_their_ids(write):
    write("a.csv", "id,x,label\np,1,cat\nq,2,dog\n")
    write("b.csv", "item,x,label\nr,30,owl\nq,20,dog\np,10,\n")
    with pytest.warns(UserWarning, match=r"a\.csv lacks 1 of the 3 ids"):
        data = read_dataset(["a.csv", "rna=b.csv"])
    assert (data.items, data.y.tolist()) == (["p", "q", "r"], ["cat", "dog", "owl"])
    assert_array_equal(data.X["rna"], [[10], [20], [30]])
    assert data.X.absent["a"].tolist() == [False, False, True]


def test_label_last_in_every_file_under_a_name_that_a_feature_has(write):
    files = [write("a.csv", "0,1,0\n5,6,0\n7,8,1\n"), write("b.csv", "0,0\n3,0\n4,1\n")]
    with pytest.warns(UserWarning, match="by position"):
        data = read_dataset(files, label_column="last")
    assert (data.items, data.y.tolist()) == (["1", "2"], ["0", "1"])
    assert (data.X["a"].tolist(), data.X["b"].tolist()) == ([[5, 6], [7, 8]], [[3], [4]])


def test_copies_under_other_names_are_no_features(write):
    rows = (f"{i},{i * i},{i % 3},{i % 3}.0,{i},{i // 5},{i // 5},{-i}" for i in range(30))
    write("t.csv", "id,x,label,target,row,site,centre,patient_id\n" + "\n".join(rows))
    with pytest.warns(UserWarning, match="left out"):
        assert read_dataset("t.csv", groups="site").X.columns == {"t": ["x"]}


def test_dummies_of_the_label_are_no_features_but_one_class_may_have_a_trait(write):
    rows = [f"{i},{i % 3 == 1},{i % 3 == 2},{'abc'[i % 3]}" for i in range(30)]
    write("t.csv", "x,is_b,is_c,label\n" + "\n".join(rows))
    with pytest.warns(UserWarning, match="'is_b', 'is_c', a copy of the label"):
        assert read_dataset("t.csv").X.columns == {"t": ["x"]}
    assert read_dataset("t.csv", drop="is_c").X.columns == {"t": ["x", "is_b"]}


def test_labels_from_another_file_and_a_list_of_ids(write):
    write("t.csv", "id,x,kind\np,1,5\nq,2,6\nr,3,7\n")
    write("l.csv", "sample,age,kind\nr,9,owl\nq,8,dog\np,7,cat\n")
    data = read_dataset("t.csv", labels="l.csv", label_column="kind", split=write("s.txt", "p\nr"))
    assert (data.y.tolist(), data.X["t"].tolist()) == (["cat", "owl"], [[1], [3]])


def test_labels_by_position(write):
    with pytest.warns(UserWarning, match="by position"):
        data = read_dataset(write("t.csv", "x\n1\n2\n"), labels=write("l.csv", "label\nb\na\n"))
    assert data.y.tolist() == ["b", "a"]


def test_prediction_keeps_every_row_and_ignores_labels(write):
    data = read_dataset(write("t.csv", "x,label\n1,0.5\n2,\n"), labelled=False)
    assert (data.y, data.X["t"].tolist()) == (None, [[1], [2]])


def test_a_wide_table(write):
    values = np.random.default_rng(0).normal(size=(3, 20_000))
    lines = [[f"g{j}" for j in range(20_000)], *values.tolist()]
    write("t.csv", "\n".join("label," + ",".join(map(str, line)) for line in lines))
    assert_array_equal(read_dataset("t.csv").X["t"], values)


@pytest.mark.filterwarnings("ignore:Not every table")
@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["x,y\n1,2\n"], "no column 'label'"),
        (["x,label,label\n1,a,b\n"], "2 columns 'label'"),
        (["5.1,3.5,1.4,setosa\n4.9,3.0,1.4,setosa\n"], "no column 'label'.*'last'"),
        (["x,label\n1,0.25\n2,1.75\n"], "look like measurements"),
        (["x,label\n" + "".join(f"1,{i}\n" for i in range(30))], "30 different numbers"),
        (["x,label\n1,a\n2,b\n", "x\n1\n"], "has 1 rows, but 0.csv has 2"),
        (["x,label\n1,a\n2,b\n", "x,label\n1,b\n2,a\n"], "line 2.*'b', but 'a' in an earlier"),
        (["id,x,label\np,1,a\nq,1,a\np,1,a\n", "id,x\np,1\np,2\n"], "line 3: the id 'p'"),
        (["id,x,label\np,1,a\n", "id,x\nq,1\n"], "shares no id"),
    ],
)
def test_bad_tables(write, texts, message):
    with pytest.raises(ValueError, match=message):
        read_dataset([write(f"{i}.csv", text) for i, text in enumerate(texts)])


@pytest.mark.parametrize("options", [{}, {"labelled": False}, {"transpose": True}])
def test_dropping_every_column_is_bad_input(write, options):
    write("t.csv", "x1,x2\n1,2\n3,4\n")
    with pytest.raises(InputError, match=r"every column of t\.csv") as caught:
        read_dataset("t.csv", drop="x*", **options)
    assert caught.value.option == "drop"
