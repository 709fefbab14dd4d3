import numpy as np
import pytest
from numpy.testing import assert_array_equal

from taxokern.datasets import read_dataset


@pytest.fixture
def labelled(touch, write):
    touch("d/a.jpg", "d/b.JPG", "d/sub/c.png", "d/ze\u0301.jpg")
    return lambda text, **options: read_dataset("d", labels=write("labels.csv", text), **options)


@pytest.mark.parametrize("c", ["c", "c.png", "sub\\c.png", "./d/sub/c.png", "C:\\x\\d\\sub\\c.PNG"])
def test_rows_find_their_images_and_labels_stay_text(labelled, c):
    data = labelled(f"label,file\n1.0,zé.jpg\nNone,{c}\nNA,b.jpg\n007,a\n")
    assert data.y.tolist() == ["007", "NA", "None", "1.0"]


def test_what_is_left_out_is_counted(labelled):
    with pytest.warns(UserWarning, match="eft out") as notices:
        data = labelled("photo,species\na,cat\nb,\nother/c.png,dog\n")
    assert data.y.tolist() == ["cat"]
    expected = ["1 rows that name no item", "2 items without a row", "1 items without a label"]
    assert all(text in str(n.message) for text, n in zip(expected, notices, strict=True))


def test_a_row_for_another_folder_does_not_label_a_namesake(touch, write):
    touch("train/1.jpg", "train/2.jpg")
    write("l.csv", "path,label\ntrain/1.jpg,cat\ntest/1.jpg,dog\ntest/2.jpg,dog\n")
    with pytest.warns(UserWarning, match="eft out"):
        assert read_dataset("train", labels="l.csv").y.tolist() == ["cat"]


@pytest.mark.parametrize("both", ["cat;dog", "dog | cat", '"cat, dog"'])
def test_lists_of_labels(labelled, both):
    with pytest.warns(UserWarning, match="lists of 2 labels"):
        y = labelled(f"file,labels\na,{both}\nb,dog\nc,\nzé,cat\n").y
    assert y.to_dict("list") == {"cat": [1, 0, 0, 1], "dog": [1, 1, 0, 0]}


def test_lists_as_pandas_writes_them(labelled):
    with pytest.warns(UserWarning, match="lists of 2 labels"):
        y = labelled("file,label\na,\"['x', 'y']\"\nb,['y']\nc,[]\nzé,['x']\n").y
    assert y.to_dict("list") == {"x": [1, 0, 0, 1], "y": [1, 1, 0, 0]}


@pytest.mark.parametrize("name", ["tench, Tinca", "wolf; juvenile"])
def test_punctuation_inside_a_name_is_no_list(labelled, name):
    with pytest.warns(UserWarning, match="read as one label"):
        y = labelled(f'file,label\na,"{name}"\nb,"{name}"\nc,owl\nzé,owl\n').y
    assert y.tolist() == [name, name, "owl", "owl"]


def test_lists_whose_concepts_never_stand_alone(labelled):
    with pytest.warns(UserWarning, match="lists of 3 labels"):
        y = labelled("file,label\na,x;y\nb,y;z\nc,x;y\nzé,\n").y
    assert y.sum().to_dict() == {"x": 2, "y": 3, "z": 1}


def test_indicator_columns_with_unknowns_and_groups(labelled):
    text = ",image,site,cat,dog\n0,a,01,1,\n1,b,01,0,1.0\n2,c,2,,TRUE\n3,zé,2,0,0\n"
    data = labelled(text, groups="site")
    assert list(data.y) == ["cat", "dog"]
    assert_array_equal(data.y, [[1, np.nan], [0, 1], [np.nan, 1], [0, 0]])
    assert data.groups.tolist() == ["01", "01", "2", "2"]


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a.jpg,cat\nb.jpg,dog\n", {"header": "1"}, "no header"),
        ("file,label\nx,cat\n", {}, "no name in column 'file'"),
        ("file,x,y\na,1,0\na.jpg,0,1\n", {}, "rows 2 and 3 give .* different labels"),
        ("file,label\na,cat\n", {"label_column": "kind"}, "no column 'kind'"),
        ("file,label,site\na,cat,\n", {"groups": "site"}, "no group for"),
        ("file,cat,dog\na,0,-1\n", {}, "line 2, column 'dog': '-1' is not 0, 1 or empty"),
        ("file,cat,dog\na,1,\nb,,1\n", {}, "Write 0 where"),
        ("file;label\na;1,5\nb;2,25\nc;3\n", {}, "look like measurements"),
    ],
)
def test_bad_label_files(labelled, text, options, message):
    with pytest.raises(ValueError, match=message):
        labelled(text, **options)


def test_a_name_that_fits_two_images_is_refused(touch, write):
    touch("d/x/1.jpg", "d/y/1.jpg")
    with pytest.raises(ValueError, match=r"'1\.jpg' could be"):
        read_dataset("d", labels=write("l.csv", "file,label\n1.jpg,cat\n"))


def test_long_form(labelled):
    with pytest.warns(UserWarning, match="line 4: 1 of 3 labelled items are on several rows"):
        y = labelled("file,label,x\na,cat,1\nb,007,2\na.jpg,007,3\nc,,\nzé,cat,4\n").y
    assert y.to_dict("list") == {"007": [1, 1, 0, 0], "cat": [1, 0, 0, 1]}


def test_repeated_rows_that_agree_are_one_label(labelled):
    assert labelled("file,label\na,x\na,x\nb,y\nc,y\nzé,x\n").y.tolist() == list("xyyx")


@pytest.mark.parametrize("header", ["file,concept,value", "file,label,Confidence"])
def test_long_form_that_spells_out_absence(labelled, header):
    with pytest.warns(UserWarning, match="on several rows"):
        y = labelled(f"{header}\na,x,1\na,y,0\nb,y,1\nc,x,0\nzé,x,\n").y
    assert_array_equal(y, [[1, 0], [np.nan, 1], [0, np.nan], [np.nan, np.nan]])


def test_every_split_of_a_long_table_has_all_concepts(labelled, write):
    with pytest.warns(UserWarning, match="on several rows"):
        y = labelled("file,label\na,x\na,y\nb,z\n", split=write("s.txt", "b\n")).y
    assert y.to_dict("list") == {"x": [0], "y": [0], "z": [1]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("file,label,value\na,x,1\na,y,1\na,x,0\n", {}, "another value for 'x'"),
        ("file,label,value\na,x,0.9\na,y,1\n", {}, "'0.9' is not 0, 1 or empty"),
        ("file,label,seen\na,x,1\na,y,0\nb,x,0\nb,y,1\n", {}, "every item every label"),
        ("file,label,site\na,x,1\na,y,2\n", {"groups": "site"}, "different groups"),
    ],
)
def test_bad_long_tables(labelled, text, options, message):
    with pytest.raises(ValueError, match=message):
        labelled(text, **options)


@pytest.mark.filterwarnings("ignore:.*read as lists")
@pytest.mark.parametrize("twin", ["Cat", "cat.", "\uff43at", "CAT|owl"])
def test_two_spellings_of_a_label_are_pointed_out(labelled, twin):
    with pytest.warns(UserWarning, match="spell them alike"):
        labelled(f"file,label\na,cat\nb,{twin}\nc,owl\nzé,owl\n")


def many_rows(write, extra, header="id,label", suffix=""):
    write("x.csv", "id,x\n" + "".join(f"r{i},{i / 7}\n" for i in range(40)))
    rows = [f"r{i},{'ab'[i % 2]}" for i in range(40)] + extra
    write("l.csv", f"{header}\n" + "".join(f"{row}{suffix}\n" for row in rows))
    return read_dataset("x.csv", labels="l.csv").y


def test_one_conflicting_row_among_many_is_a_mistake(write):
    with pytest.raises(ValueError, match=r"line 43 says 'a', but line 5 says 'b'.*1 of 40 label"):
        many_rows(write, ["r0,a", "r3,a"])


@pytest.mark.parametrize(
    ("extra", "options", "n_marks"),
    [(["r3,a", "r0,b"], {}, 42), (["r3,a"], {"header": "id,label,present", "suffix": ",1"}, 41)],
)
def test_more_such_rows_or_a_column_of_values_mean_concepts(write, extra, options, n_marks):
    with pytest.warns(UserWarning, match="on several rows"):
        y = many_rows(write, extra, **options)
    assert y.loc[3].tolist() == [1, 1]
    assert y.to_numpy().sum() == n_marks


def test_zeros_beside_single_labels_are_not_ignored_silently(labelled):
    with pytest.warns(UserWarning, match="ignored the column 'present'"):
        labelled("file,label,present\na,x,1\nb,x,0\nc,y,1\nzé,y,1\n")
