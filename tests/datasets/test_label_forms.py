"""What label files say: several files, separators, missing labels and one label per row."""

import csv
import io
import json
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from taxokern.datasets import read_dataset
from taxokern.exceptions import InputError

pytestmark = pytest.mark.filterwarnings("ignore::taxokern.exceptions.InputWarning")


@pytest.fixture
def read(touch, write):
    touch(*(f"d/{name}.jpg" for name in "abcd"))

    def read(*texts, **options):
        suffixes = ["json" if text[0] == "{" else "csv" for text in texts]
        files = [write(f"l{n}.{suffixes[n]}", text) for n, text in enumerate(texts)]
        return read_dataset("d", labels=files, **options)

    return read


def column(*cells):
    text = io.StringIO()
    csv.writer(text).writerows([("file", "label"), *zip("abcd", cells, strict=False)])
    return text.getvalue()


def coco(labels, **fields):
    categories = sorted({name for names in labels.values() for name in names})
    images = [{"id": f"id-{name}", "file_name": f"{name}.jpg"} for name in labels]
    for key, values in fields.items():
        images = [image | {key: value} for image, value in zip(images, values, strict=True)]
    annotations = [
        {"image_id": f"id-{image}", "category_id": categories.index(name)}
        for image, names in labels.items()
        for name in names
    ]
    categories = [{"id": i, "name": name, "genus": "x"} for i, name in enumerate(categories)]
    return json.dumps({"images": images, "categories": categories, "annotations": annotations})


def test_two_files_are_both_read_without_a_notice_of_missing_rows(read):
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        y = read("file,label\nc,x\na,y\nb,\n", "kind,image\nx,c\nz,d\nz,b\n").y
    assert y.tolist() == ["y", "z", "x", "z"]
    assert not [notice for notice in notices if "eft out" in str(notice.message)]


def test_files_of_different_forms_say_only_what_they_know(read):
    y = read("file,label\na,x|z\nb,y\n", "image,x,y\nb,0,\nc,1,0\n", coco({"c": "z", "d": ""})).y
    assert list(y) == ["x", "y", "z"]
    assert_array_equal(y, [[1, 0, 1], [0, 1, 0], [1, 0, 1], [nan, nan, 0]])


@pytest.mark.parametrize(
    "second", ["file,label\nb.jpg,x\n", "file,x,y\nb,0,0\n", column("x", "x|y"), coco({"b": "z"})]
)
def test_a_clash_names_both_files_and_the_item(read, second):
    with pytest.raises(InputError, match=r"l0\.csv and l1\.\w+ give 'd.b\.jpg' different labels"):
        read(column("x", "y"), second)


def test_groups_can_come_from_another_file_but_must_agree(read):
    sites = "file,site\nb,2\na,1\n"
    assert read(column("x", "y"), sites, groups="site").groups.tolist() == ["1", "2"]
    with pytest.raises(InputError, match="different groups: '3' against '1'"):
        read("file,label,site\na,x,3\n", sites, groups="site")


@pytest.mark.parametrize("seed", range(5))
def test_any_division_into_files_and_forms_gives_the_same_labels(write, seed):
    rng = np.random.default_rng(seed)
    truth = pd.DataFrame(rng.integers(2, size=(30, 4)), [f"r{i}" for i in range(30)], list("pqrs"))
    write("x.csv", "id,f\n" + "".join(f"{name},{rng.random()}\n" for name in truth.index))
    first, second = np.split(rng.permutation(30), [15])
    truth.iloc[np.r_[first, second[:4]], rng.permutation(4)].to_csv("a.csv", index_label="id")
    lists = truth.iloc[second].apply(lambda row: "|".join(row.index[row == 1]), axis=1)
    lists.rename("label").to_csv("b.csv", index_label="item")
    assert_array_equal(read_dataset("x.csv", labels=["a.csv", "b.csv"]).y, truth)


@pytest.mark.parametrize(
    "cells", [("Carcinoma", "Carcinoma, NOS"), ("Bacteria;Firmicutes", "Bacteria;Bacteroidota")]
)
def test_a_guess_to_split_is_announced_and_can_be_turned_off(read, cells):
    with pytest.warns(UserWarning, match="read as lists.*--label-separator none"):
        read(column(*cells))
    assert read(column(*cells), label_separator="none").y.tolist() == list(cells)


@pytest.mark.parametrize(("given", "typed"), [(" ", "  "), ("space", " "), ("::", " :: ")])
def test_only_the_given_separator_splits(read, given, typed):
    y = read(column(f"x,1{typed}y|2", "y|2", ""), label_separator=given).y
    assert y.to_dict("list") == {"x,1": [1, 0, 0], "y|2": [1, 1, 0]}


def test_tags_with_spaces_are_pointed_out(read):
    with pytest.warns(UserWarning, match="'rust scab' is read as one label.*--label-separator ' '"):
        assert read(column("rust", "scab", "rust scab")).y[2] == "rust scab"


@pytest.mark.parametrize(
    "both",
    [
        '{"choices": ["r\\u00e9, x", "scab"]}',
        '["scab", "r\\u00e9, x"]',
        "['ré, x' 'scab']",
        '[{"x": 1.5, "rectanglelabels": ["scab"]}, {"rectanglelabels": ["ré, x"]}]',
    ],
)
def test_written_lists_among_plain_names(read, both):
    y = read(column("ré, x", "scab", both)).y
    assert y.to_dict("list") == {"ré, x": [1, 0, 1], "scab": [0, 1, 1]}


def test_json_without_labels_is_refused(read):
    with pytest.raises(InputError, match="cannot find labels in"):
        read(column("x", '{"text": "hello"}'))


def test_na_is_a_class_with_a_notice_until_it_is_named_as_missing(read):
    with pytest.warns(UserWarning, match="'NA' is read as a class, of 2 rows.*--na-values"):
        assert read(column("EU", "NA", "NA", "AS")).y.tolist() == ["EU", "NA", "NA", "AS"]
    assert read(column("EU", "NA", "NA", "AS"), na_values="NA").y.tolist() == ["EU", "AS"]
    assert_array_equal(
        read(column("x|y", "tbd", ""), na_values="tbd").y, [[1, 1], [nan] * 2, [0, 0]]
    )


def test_missing_labels_in_an_archive():
    np.savez("x.npz", f=np.eye(3), label=[1, -1, 0])
    assert read_dataset("x.npz", na_values="-1").y.tolist() == ["1", "0"]


def test_minus_one_beside_zero_needs_an_option(read):
    text = "file,x,y\na,1.0,0.0\nb,-1.0,1.0\n"
    with pytest.raises(InputError, match=r"uncertain.*--na-values=-1\.0.*--na-values=0"):
        read(text)
    assert_array_equal(read(text, na_values="-1").y, [[1, 0], [nan, 1]])
    assert_array_equal(read(text, na_values="0").y, [[1, nan], [0, 1]])


def test_minus_one_without_zero_is_absent(read):
    with pytest.warns(UserWarning, match="-1 is read as absent.*--na-values=-1"):
        assert_array_equal(read("file,x,y\na,1.00,-1\nb,-1.000e+00,1\n").y, [[1, 0], [0, 1]])


@pytest.mark.parametrize(
    ("name", "cells"), [("Notes", ["ok"] * 4), ("why", ["", "blurry", "", ""])]
)
def test_remarks_beside_indicator_columns(read, name, cells):
    rows = [f"{file},{cell},1,0\n" for file, cell in zip("abcd", cells, strict=True)]
    with pytest.warns(UserWarning, match=f"ignored '{name}' as remarks"):
        y = read(f"file,{name},x,y\n" + "".join(rows)).y
    assert y.to_dict("list") == {"x": [1] * 4, "y": [0] * 4}


@pytest.mark.parametrize("cells", [["cat", "dog"] * 2, ["1", "0", "maybe", "1"], ["x", "", "", ""]])
def test_classes_and_typos_are_no_remarks(read, cells):
    rows = [f"{file},{cell},1,0\n" for file, cell in zip("abcd", cells, strict=True)]
    with pytest.raises(InputError, match=r"is not 0, 1 or empty.*--drop.*--label-column"):
        read("file,kind,x,y\n" + "".join(rows))


def test_predictions_as_labels(read):
    text = "item,label,probability,error\na,'=x;y,0.9;0.8,\nb,y,0.7,\nc,,,\nd,,,truncated\n"
    y = read(text).y
    assert list(y) == ["=x", "y"]
    assert_array_equal(y, [[1, 1], [0, 1], [0, 0], [nan, nan]])


@pytest.mark.parametrize(
    "text",
    [
        coco({"a": "xx", "b": "y", "c": "", "d": "x"}),
        "file,x,y\na,1,0\nb,0,1\nc,0,0\nd,1,\n",
        "file,x,y\na,1,\nb,,1\nc,,\nd,1,\n",
        column("['x']", "['y']", "[]", "['x']"),
    ],
)
def test_single_label(read, text):
    with pytest.warns(UserWarning, match=r"Left out 1 items without a label: 'd.c\.jpg'"):
        assert read(text, single_label=True).y.tolist() == ["x", "y", "x"]


def test_single_label_from_an_archive():
    np.savez("x.npz", f=np.eye(2), label=[[0, 1], [1, 0]], concepts=["x", "y"])
    assert read_dataset("x.npz", single_label=True).y.tolist() == ["y", "x"]


def test_single_label_names_a_row_with_several(read):
    with pytest.raises(InputError, match=r"one label per row, but 'd.b\.jpg' has 'x', 'y'"):
        read(coco({"a": "x", "b": "yx"}), single_label=True)


def test_a_field_of_coco_images_gives_the_groups(read):
    text = coco({"b": "x", "a": "y"}, location=[7, "north"], path=["u", "v"])
    assert read(text, groups="location").groups.tolist() == ["north", "7"]
    with pytest.raises(InputError, match="no field 'site', but 'id', 'file_name', 'location'"):
        read(text, groups="site")


@pytest.mark.parametrize("single_label", [True, False])
def test_many_categories_never_make_a_matrix(write, single_label):
    n = 6000
    document = {
        "images": [{"id": i, "file_name": f"i{i}.jpg"} for i in range(n)],
        "categories": [{"id": i, "name": f"s{i}"} for i in range(n)],
        "annotations": [{"image_id": i, "category_id": n - 1 - i} for i in range(n)],
    }
    np.savez("x.npz", f=np.ones((n, 1)), item=[f"i{i}.jpg" for i in range(n)])
    labels = write("l.json", json.dumps(document))
    tracemalloc.start()
    y = read_dataset("x.npz", labels=labels, single_label=single_label).y
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert y.tolist() == [f"s{i}" for i in reversed(range(n))]
    assert peak < n * n


@pytest.mark.parametrize("kind", [tuple, set])
def test_tuples_and_sets_as_pandas_saves_them(tmp_path, kind):
    labels = [kind(["a", "b, c"]), kind(["a"]), kind()]
    pd.DataFrame({"x": [0.5, 1.5, 2.5], "label": labels}).to_csv(tmp_path / "t.csv", index=False)
    with pytest.warns(UserWarning, match="lists of 2 labels"):
        y = read_dataset(tmp_path / "t.csv").y
    assert y.to_dict("list") == {"a": [1, 1, 0], "b, c": [1, 0, 0]}
