"""Each row gets its own label and its own features, or the read is refused."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from taxokern import InputError
from taxokern.datasets import read_dataset

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STYLES = ["none", "pandas", "R", "named", "shuffled", "filtered", "range", "reset", "resaved"]
FORMATS = ["csv", "csv.gz", "tsv", "xlsx", "parquet"]


def save(frame, key, stem, style, suffix, rng):
    """Save `frame` in a random order of rows and columns, with an index that says nothing."""
    n = len(frame)
    frame = frame.iloc[rng.permutation(n), rng.permutation(frame.shape[1])].reset_index(drop=True)
    if style == "named":
        frame = frame.set_index(key)
    elif style == "reset":
        frame = frame.reset_index()
    elif style == "resaved":
        frame.insert(0, rng.choice(["Unnamed: 0", "X", "...1"]), np.arange(1, n + 1))
    else:
        frame.index = {
            "R": pd.RangeIndex(1, n + 1),
            "shuffled": rng.permutation(n),
            "filtered": np.sort(rng.permutation(2 * n)[:n]),
            "range": pd.RangeIndex(101, n + 101),
        }.get(style, frame.index)
    path, index = f"{stem}.{suffix}", style not in ("none", "reset")
    if suffix == "xlsx":
        frame.to_excel(path, index=index)
    elif suffix == "parquet":
        frame.to_parquet(path, index=None if index else False)
    else:
        frame.to_csv(path, index=index, sep="\t" if suffix == "tsv" else ",")
    return path


def test_each_row_gets_its_own_label_or_the_read_is_refused():
    n, refused, n_trials = 12, [], 150
    for seed in range(n_trials):
        rng = np.random.default_rng(seed)
        ids = [[f"S{i:02}" for i in range(n)], range(1, n + 1), range(500, 500 + n)][seed % 3]
        names = ["id", "sample_id", "SampleID", "sample"] if seed % 3 == 0 else ["id", "sample_id"]
        keys = rng.choice(names, 3).tolist() if seed % 4 == 0 else [str(rng.choice(names))] * 3
        truth = np.arange(n)
        labels = [f"class {i % 5}" for i in truth]
        contents = [{"a": truth + 0.5}, {"label": labels}, {"b": truth + 0.25}]
        a, label_file, b = (
            save(
                pd.DataFrame({key: ids} | more), key, stem, *map(rng.choice, (STYLES, FORMATS)), rng
            )
            for key, more, stem in zip(keys, contents, "alb", strict=True)
        )
        sources = [a, b][: rng.integers(1, 3)]
        try:
            if rng.integers(2):
                data = read_dataset(sources, labels=label_file)
            else:
                data = read_dataset([*sources, label_file])
        except InputError:
            refused.append(seed)
            continue
        rows = np.asarray(data.X["a"]).astype(int).ravel()
        assert sorted(rows) == list(truth), seed
        assert data.y.tolist() == [labels[i] for i in rows], seed
        if b in sources:
            assert data.X["b"].ravel().tolist() == (rows + 0.25).tolist(), seed
    assert len(refused) < n_trials / 4, refused


def labels_by_x(write, features, labels, **options):
    data = read_dataset(write("x.csv", features), labels=write("l.csv", labels), **options)
    return "".join(data.y[np.argsort(data.X["x"][:, 0])])


@pytest.mark.parametrize(
    ("features", "labels"),
    [
        (",sample_id,x\n0,p,1\n1,q,2\n2,r,3\n", ",sample_id,label\n0,r,c\n1,p,a\n2,q,b\n"),
        ("X,sample_id,x\n1,p,1\n2,q,2\n3,r,3\n", ",Sample ID,label\n1,r,c\n2,p,a\n3,q,b\n"),
        (",id,x\n0,p,1\n1,q,2\n2,r,3\n", ",age,label,name\n0,5,c,r\n1,6,a,p\n2,7,b,q\n"),
        (",x\n0,1\n1,2\n2,3\n", ",label\n1,a\n2,b\n3,c\n"),
        (",x\n7,2\n3,1\n9,3\n", ",label\n3,a\n7,b\n9,c\n"),
        (",x\n101,1\n102,2\n103,3\n", "sample_id,label\n103,c\n101,a\n102,b\n"),
        ("x\n1\n2\n3\n", "item,label\n3,c\n1,a\n2,b\n"),
        ("id,x\n=p,1\n-q,2\nr,3\n", "item,label\nr,c\n'=p,a\n'-q,b\n"),
    ],
)
def test_the_ids_win_over_row_numbers(write, features, labels):
    assert labels_by_x(write, features, labels) == "abc"


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (",a_id,x\n0,p,1\n1,q,2\n", ",b_id,label\n0,q,b\n1,p,a\n", "add --id-column a_id"),
        (",name,x\n5,p,1\n3,q,2\n", ",name,label\n5,q,b\n3,p,a\n", "add --id-column name"),
        ("id,s_id,x\n1,p,1\n2,q,2\n", "id,s_id,label\n1,q,b\n2,p,a\n", "add --id-column s_id"),
        (",x\n1,1\n2,2\n3,3\n", ",label\n2,c\n0,a\n1,b\n", "Row numbers are not safe"),
        (",x\n0,1\n1,2\n2,3\n", ",label\n0,b\n1,c\n", "has 2 rows"),
        ("id,x\np,1\np,2\nq,3\n", "id,label\nq,c\np,a\np,b\n", "different labels"),
    ],
)
def test_doubtful_pairings_are_refused(write, features, labels, message):
    with pytest.raises(InputError, match=message):
        labels_by_x(write, features, labels)


def test_the_advised_id_column_joins_columns_with_different_names(write):
    files = ",a_id,x\n0,p,1\n1,q,2\n", ",b_id,label\n0,q,b\n1,p,a\n"
    assert labels_by_x(write, *files, id_column="a_id") == "ab"


def test_a_join_on_row_numbers_is_announced(write):
    with pytest.warns(UserWarning, match="Joined on row numbers"):
        assert labels_by_x(write, ",x\n0,1\n1,2\n2,3\n", ",label\n2,c\n0,a\n") == "ac"


def test_repeated_ids_take_labels_and_views_from_one_row_and_form_groups(write):
    write("slides.csv", "id,x\np,1\nq,2\np,3\nr,4\n")
    write("rna.csv", "id,y\nr,30\nq,20\np,10\n")
    write("l.csv", "id,label\nq,b\nr,a\np,a\n")
    with pytest.warns(UserWarning, match="4 rows have 3 ids.*stay in one fold"):
        data = read_dataset(["rna.csv", "slides.csv"], labels="l.csv")
    assert data.items == data.groups.tolist() == list("pqpr")
    assert data.y.tolist() == list("abaa")
    assert np.hstack([data.X["slides"], data.X["rna"]]).T.tolist() == [
        [1, 2, 3, 4],
        [10, 20, 10, 30],
    ]


def test_groups_that_have_an_id_in_common_are_merged(write):
    write("t.csv", "id,site,x,label\np,A,1,a\np,B,2,a\nq,B,3,b\nr,C,4,b\n")
    assert read_dataset("t.csv", groups="site").groups.tolist() == list("AAAC")


def test_a_repeated_patient_groups_rows_but_a_site_or_a_row_number_does_not(write):
    write("t.csv", ",case_id,site_id,x,label\n0,p,A,1,a\n1,q,A,2,b\n2,p,B,3,a\n")
    assert read_dataset("t.csv").groups.tolist() == list("pqp")
    assert read_dataset("t.csv", drop="case_id").groups is None
    assert read_dataset(write("u.csv", ",x,label\n0,1,a\n1,2,b\n0,3,a\n")).groups is None


@pytest.mark.parametrize("n_exact", [0, 1])
@pytest.mark.parametrize("as_table", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs", "how"),
    [
        ("AB.{}", "AB-{}", "in punctuation"),
        ("TCGA-A1-000{}-01A", "TCGA-A1-000{}", "by a suffix"),
        ("X{}0", "{}0", "by a prefix"),
        ("X{}.01A", "{}", "by a prefix and a suffix"),
        ("s{}", "S{}", "in case"),
        ("{}", "00{}", "in leading zeros"),
        ("{}", "{}.0", "by a decimal point"),
    ],
)
def test_ids_that_nearly_match(write, ours, theirs, how, as_table, n_exact):
    write(
        "x.csv",
        "id,x\n" + "same,9\n" * n_exact + "".join(f"{ours.format(i)},{i}\n" for i in (1, 2, 3)),
    )
    write(
        "l.csv",
        "id,label\n" + "".join(f"{theirs.format(i)},c{i}\n" for i in (3, 1, 2)) + "same,c9\n",
    )
    files = {"sources": ["x.csv", "l.csv"]} if as_table else {"sources": "x.csv", "labels": "l.csv"}
    expect = pytest.warns(UserWarning, match=f"differ {how}\\. .*add --match-ids")
    with expect if n_exact else pytest.raises(InputError, match=f"differ {how}\\. .*--match-ids"):
        read_dataset(**files)
    data = read_dataset(**files, match_ids=True)
    assert data.y.tolist() == [f"c{x:.0f}" for x in data.X["x"].ravel()]
    assert data.items[n_exact:] == [ours.format(i) for i in (1, 2, 3)]


@pytest.mark.parametrize("as_table", [False, True])
def test_ids_that_match_the_same_id_are_repeated_ids(write, as_table):
    write("x.csv", "id,x\nP1-01A,1\nP2-01A,2\nP1-11A,3\n")
    write("l.csv", "id,label\nP2,b\nP1,a\n")
    files = {"sources": ["l.csv", "x.csv"]} if as_table else {"sources": "x.csv", "labels": "l.csv"}
    with pytest.warns(UserWarning, match="Repeated ids"):
        data = read_dataset(**files, match_ids=True)
    assert (data.y.tolist(), data.groups.tolist()) == (list("aba"), ["P1", "P2", "P1"])


@pytest.mark.parametrize("match_ids", [False, True])
def test_two_labelled_ids_are_never_merged(write, match_ids):
    with pytest.raises(InputError, match="Both 'P1-01A' and 'P1-11A'") as caught:
        labels_by_x(write, "id,x\nP1,1\n", "id,label\nP1-01A,a\nP1-11A,b\n", match_ids=match_ids)
    assert "--match-ids" not in str(caught.value)


def test_an_option_that_was_given_is_not_advised(write):
    with pytest.raises(InputError, match="no name in column") as caught:
        labels_by_x(write, "s,x\np,1\n", "s,t,label\nq,1,a\n", id_column="s", match_ids=True)
    assert "--" not in str(caught.value)


@pytest.mark.parametrize("header", ["File,RelativePath", "filename,station", "file,path"])
def test_a_folder_column_beside_a_file_column(touch, write, header):
    touch("d/north/1.jpg", "d/south/1.jpg", "d/south/2.jpg")
    write("l.csv", f"{header},label\n1.jpg,south,b\n2.jpg,south,c\n1.jpg,north,a\n")
    assert read_dataset("d", labels="l.csv").y.tolist() == list("abc")


def test_images_are_not_named_by_row_numbers_if_a_column_names_them(touch, write):
    touch("d/0.jpg", "d/1.jpg")
    write("l.csv", "index,photo,label\n0,1.jpg,b\n1,0.jpg,a\n")
    assert read_dataset("d", labels="l.csv").y.tolist() == list("ab")


def test_image_names_that_nearly_match(touch, write):
    touch("d/leaf0.jpg", "d/leaf1.jpg")
    write("l.csv", "image,label\n/upload/8f3a2b1c-leaf1.jpg,b\n/upload/12345678-leaf0.jpg,a\n")
    with pytest.raises(InputError, match=r"by a prefix.*--match-ids"):
        read_dataset("d", labels="l.csv")
    assert read_dataset("d", labels="l.csv", match_ids=True).y.tolist() == list("ab")


def test_a_gene_without_a_symbol_is_named_by_its_line(write):
    write("t.csv", "gene,p,q\nA,1,2\n,3,4\nB,5,6\n")
    write("l.csv", "id,label\nq,b\np,a\n")
    with warnings.catch_warnings(record=True, action="always") as notices:
        data = read_dataset("t.csv", labels="l.csv", transpose=True)
    assert ["line 3" in str(notice.message) for notice in notices] == [True]
    assert data.X["t"].tolist() == [[1, 5], [2, 6]]


def test_facts_about_genes_are_not_items():
    Path("t.tsv").write_text("Name\tDescription\tp\tq\nA\ta gene\t1\t2\nB\tanother\t5\t6\n")
    data = read_dataset("t.tsv", transpose=True, labelled=False)
    assert (data.items, data.X["t"].tolist()) == (["p", "q"], [[1, 5], [2, 6]])


def test_the_path_that_predict_writes_names_no_image(touch, write):
    touch("d/1.jpg", "d/2.jpg")
    write("p.csv", "item,label,path\nd/1.jpg,2,2\nd/2.jpg,1,1\n")
    assert read_dataset("d", labels="p.csv").y.tolist() == ["2", "1"]


def test_labels_that_are_also_folders_stay_labels(touch, write):
    touch("d/cat/1.jpg", "d/dog/1.jpg")
    write("l.csv", "file,species\ndog/1.jpg,dog\ncat/1.jpg,cat\n")
    assert read_dataset("d", labels="l.csv").y.tolist() == ["cat", "dog"]


@pytest.mark.parametrize("name", ["patient", "barcode"])
def test_integer_ids_under_any_name_stop_a_pairing_by_position(write, name):
    features = ",x,patient\n" + "".join(f"{i},{i / 2},{500 + i}\n" for i in range(6))
    labels = f",label,{name}\n" + "".join(f"{i},{'fedcba'[i]},{505 - i}\n" for i in range(6))
    with pytest.raises(InputError, match="do not pair the rows as their order does"):
        labels_by_x(write, features, labels)
    assert labels_by_x(write, features, labels, id_column="patient") == "abcdef"


@pytest.mark.parametrize("as_labels", [True, False])
def test_pairing_a_sorted_file_by_position_names_its_row_numbers(tmp_path, as_labels):
    first, second = tmp_path / "first.parquet", tmp_path / "second.parquet"
    pd.DataFrame({"a": [0.5, 1.5, 2.5, 3.5]}).to_parquet(first)
    labels = pd.DataFrame({"label": ["x", "y", "x", "y"]})
    labels.sort_values("label").to_parquet(second)
    with pytest.warns(UserWarning, match=r"second.parquet \('0', '2', '1'.*out of order"):
        read_dataset(first, labels=second) if as_labels else read_dataset([first, second])
