"""Headers, comments, totals, markers for missing values and containers, as tools write them."""

import bz2
import gzip
import lzma
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from taxokern.datasets import read_dataset
from taxokern.exceptions import InputError, InputWarning
from taxokern.files._internal import Hints, read_table, read_table_batches
from taxokern.files.tables import _delimited

HEAD, BODY = "id\tx\ty\tlabel\n", "s1\t1.5\t20\tcat\ns2\t2.5\t10\tdog\ns3\t0.5\t30\tcat\n"
X, IDS, LABELS = [[1.5, 20], [2.5, 10], [0.5, 30]], ["s1", "s2", "s3"], ["cat", "dog", "cat"]
FRAME = pd.DataFrame(X, columns=["x", "y"]).assign(id=IDS, label=LABELS)


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noticed(read, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = read(*arguments, **options)
    return result, " ".join(str(w.message) for w in caught if w.category is InputWarning)


def table_of(content, **hints):
    Path("t.txt").write_text(content, encoding="utf-8")
    return noticed(read_table, "t.txt", Hints(**hints))


def dataset_of(content, **options):
    Path("t.txt").write_text(content, encoding="utf-8")
    return noticed(read_dataset, "t.txt", **options)


def assert_clean(data, view="t"):
    assert (data.items, data.y.tolist()) == (IDS, LABELS)
    assert_array_equal(data.X[view], X)


@pytest.mark.parametrize(
    ("content", "skipped"),
    [
        (
            "#Id\tWidth\tMass\tKind\n#STRING\tNUMBER\tNUMBER\tSTRING\n#1\t1\t1\t1\n" + HEAD + BODY,
            "s 1-3",
        ),
        (
            '!Series\t"a "b\n' * 40
            + "\n!series_matrix_table_begin\n"
            + HEAD
            + BODY
            + "!series_matrix_table_end\n",
            "s 1-40, 42, 47",
        ),
        ("# Constructed from biom file\n#" + HEAD + BODY, " 1"),
        ("#" + HEAD + "#q2:types\tnumeric\tnumeric\tcategorical\n" + BODY, " 2"),
        ('# Program:featureCounts; Command:"featureCounts" "-a" "x.gtf"\n' + HEAD + BODY, " 1"),
        ("#1.2\n3\t2\n" + HEAD + BODY, "s 1-2"),
        (HEAD + "\tmm\tg\t\n" + BODY, " 2"),
        (HEAD + "Units\t[mm]\t[g]\t-\n" + BODY, " 2"),
        (HEAD + "Composite Element REF\tBeta\tBeta\tBeta\n" + BODY, " 2"),
        (HEAD + BODY.replace("s2", "# second batch\ns2") + "\n# end\n", "s 3, 7"),
        ("Survey of 2024\n\n" + HEAD + BODY, " 1"),
    ],
)
def test_comments_and_units_are_skipped_with_a_notice(content, skipped):
    data, notices = dataset_of(content)
    assert_clean(data)
    assert f"skipped line{skipped} (" in notices
    assert "--header t.txt=LINE" in notices
    batches, _ = noticed(list, read_table_batches(Path("t.txt"), 2, Hints()))
    assert batches[-1][0].text(0) == IDS


def test_the_three_header_lines_of_tcga_clinical_files():
    table, _ = table_of(
        "bcr_patient_barcode\tsex\nbcr_patient_barcode\tgender\nCDE_ID:1\tCDE_ID:\na\tF\n"
    )
    assert (table.columns, table.text(1)) == (["bcr_patient_barcode", "sex"], ["F"])


@pytest.mark.parametrize(
    ("content", "firsts"),
    [
        ("colour,n\n#ff0000,1\n#00ff00,2\n", ["#ff0000", "#00ff00"]),
        ("#,n\n#1,1\n#2,2\n", ["#1", "#2"]),
        ("#,size,label\n1,5,a\n2,6,b\n", ["1", "2"]),
        ("#SampleID\tsite\ngut1\tgut\npalm\tskin\n", ["gut1", "palm"]),
        ("gene,s1,s2\nlabel,a,b\ng1,1,2\ng2,3,4\n", ["label", "g1", "g2"]),
        ("gene,s1,s2\nsite,a,a\ng1,1,2\ng2,3,4\n", ["site", "g1", "g2"]),
        ("x,y\n<0.5,<0.5\n1,2\n3,4\n", ["<0.5", "1", "3"]),
        ("gene,205,101,307\ng1,1,2,3\ng2,3,4,5\n", ["g1", "g2"]),
        ("0,1,2,3,4\n5,3,1,2,2\n7,3,1,2,2\n", ["5", "7"]),
        ("2019,2020,region,sex\n5,3,north,f\n7,3,south,m\n", ["5", "7"]),
        ("drug,0.1,1,10,100,1000\na,5,3,1,2,2\nb,7,3,1,2,2\n", ["a", "b"]),
        ("id,label\nx1,fox\n2,cat\n3,dog\n", ["x1", "2", "3"]),
        ("Tumour stage\nStage 1\nStage 2\n", ["Stage 1", "Stage 2"]),
        ("label\npolar bear\nbrown bear\n", ["polar bear", "brown bear"]),
    ],
)
def test_rows_that_only_resemble_comments_or_data_are_what_they_are(content, firsts):
    table, notices = table_of(content)
    assert (table.text(0), notices) == (firsts, "")


@pytest.mark.parametrize(
    ("content", "header"),
    [
        ("a\tb\tc\td\n" + HEAD + BODY, "2"),
        (HEAD + "name\twidth\tmass\tkind\n" + BODY, "t.txt=1-2"),
        ("a\tb\tc\td\n\n" + HEAD + BODY, ["1", "./t.txt=3"]),
    ],
)
def test_the_header_can_be_given(content, header):
    assert_clean(dataset_of(content, header=header)[0])


@pytest.mark.parametrize("header", ["0", "x", "3-2", "9", "other.txt=1", ["1", "2"]])
def test_a_header_that_cannot_be_is_refused(header):
    with pytest.raises(InputError, match="--header") as caught:
        dataset_of(HEAD + BODY, header=header)
    assert caught.value.option == "header"


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_tables_and_labels_without_a_header(delimiter):
    values = np.random.default_rng(0).normal(size=(6, 3))
    np.savetxt("x.txt", values, delimiter=delimiter)
    np.savetxt("y.txt", [0, 1, 0, 1, 1, 0], fmt="%d")
    data, notices = noticed(read_dataset, "x.txt", labels="y.txt")
    assert_array_equal(data.X["x"], values)
    assert "".join(data.y) == "010110"
    assert "--header x.txt=1" in notices
    assert "--header y.txt=1" in notices
    np.savetxt("x.txt", [[1, 2, 3], [6, 5, 4]], delimiter=delimiter, fmt="%d")
    new, _ = noticed(read_dataset, "x.txt", columns=data.X.columns, labelled=False)
    assert_array_equal(new.X["x"], [[1, 2, 3], [6, 5, 4]])


def test_a_table_with_ids_and_without_a_header():
    data, notices = dataset_of(BODY, label_column="last")
    assert_clean(data)
    assert "seems to have no header" in notices
    Path("y.txt").write_text("s3,cat\ns2,dog\ns1,cat\n")
    assert_clean(dataset_of(FRAME.drop(columns="label").to_csv(index=False), labels="y.txt")[0])


def test_numbers_that_count_up_are_names_unless_the_user_says_otherwise():
    table, notices = table_of("0,1,2\n5,3,1\n")
    assert (len(table), "--header t.txt=none" in notices) == (1, True)
    assert len(dataset_of("0,1,2\n5,3,1\n", header="none", labelled=False)[0]) == 2


@pytest.mark.parametrize(("delimiter", "quote"), [(" ", '"'), (",", '"'), (" ", ""), ("\t", "")])
def test_what_r_writes_with_write_table(delimiter, quote):
    rows = [["'x'", "'y'", "'label'"]]
    rows += [[f"'{i}'", *map(str, x), f"'{y}'"] for i, x, y in zip(IDS, X, LABELS, strict=True)]
    content = "".join(delimiter.join(row) + "\n" for row in rows)
    assert_clean(dataset_of(content.replace("'", quote))[0])


def test_no_row_is_a_total_when_predicting():
    content = "x,health\n1,good\n2,poor\n3,good\n4,average\n"
    assert len(dataset_of(content, labelled=False)[0]) == 4
    table, notices = table_of(content)
    assert (len(table), "If it is data, add --header t.txt=1." in notices) == (3, True)
    assert len(table_of(content, header=range(1, 2))[0]) == 4
    assert len(table_of("x,health\n1,good\n2,average\n3,poor\n4,good\n")[0]) == 4


@pytest.mark.parametrize(
    "marker", ["[Not Available]", "#N/A", ".", "?", "--", "'--", "<NA>", "\\N"]
)
def test_the_usual_markers_among_numbers_are_missing(marker):
    table, _ = table_of(f"x;y\n1,5;a\n{marker};b\n")
    assert table.text_columns([0, 1]) == [1]
    assert_array_equal(table.numbers([0]), [[1.5], [np.nan]])


def test_a_sign_among_words_is_a_category():
    data, _ = dataset_of("er,x\n+,1\n-,2\n[Not Available],3\n", labelled=False)
    assert_array_equal(data.X["t"], [[1, 0, 1], [0, 1, 2], [np.nan, np.nan, 3]])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_further_markers_spare_the_ids(suffix):
    frame = pd.DataFrame({"id": [99, 7], "x": [99.0, 1], "y": ["2", "n.d."], "z": [-9999, 3]})
    getattr(frame, f"to_{suffix}")(f"t.{suffix}", index=False)
    data = read_dataset(f"t.{suffix}", na_values=["99,-9999", "n.d."], labelled=False)
    assert data.items == ["99", "7"]
    assert_array_equal(data.X["t"], [[np.nan, 2, np.nan], [1, np.nan, 3]])


@pytest.mark.parametrize(
    ("content", "missing"),
    [
        ('"x","y"\n1,"a"\n2,NA\n', True),
        ('"x","y"\n1,"a"\n2,"NA"\n', False),
        ("x,y\n1,a\n2,NA\n", False),
    ],
)
def test_a_bare_na_among_quoted_text_is_surely_missing(content, missing):
    assert table_of(content)[0].is_surely_missing("NA") == missing


def zipped(data):
    with zipfile.ZipFile("packed", "w") as archive:
        archive.writestr("t.tsv", data)
        archive.writestr("__MACOSX/._t.tsv", b"\0")
    return Path("packed").read_bytes()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": zipped,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_tables(suffix):
    path, packed = Path(f"counts.tsv.{suffix}"), PACKERS[suffix]((HEAD + BODY).encode())
    path.write_bytes(packed)
    assert_clean(read_dataset(path), "counts")
    assert next(read_table_batches(path, 2, Hints()))[0].text(0) == IDS
    for damaged in packed[:-12], (HEAD + BODY).encode():
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="is damaged"):
            read_dataset(path)


def test_json_lines_and_feather():
    FRAME.to_json("t.jsonl.gz", orient="records", lines=True)
    FRAME.to_feather("t.feather")
    assert_clean(read_dataset("t.jsonl.gz"))
    assert_clean(read_dataset("t.feather"))
    Path("t.jsonl").write_text('{"n": 7, "day": "2024-03-01", "id": "007"}\n\n{"tags": ["a"]}\n')
    table = read_table("t.jsonl")
    assert table.cells(0) == ["7", "2024-03-01", "007", ""]
    assert table.cells(1) == ["", "", "", '["a"]']


def test_a_parquet_folder_with_partitions():
    FRAME.assign(label=["007", "a b", "007"]).to_parquet("t", partition_cols=["label"])
    Path("t/_SUCCESS").touch()
    data, notices = noticed(read_dataset, "t")
    assert dict(zip(data.items, data.y, strict=True)) == {"s1": "007", "s2": "a b", "s3": "007"}
    assert "as one table" in notices


def test_the_parts_of_a_parquet_folder_keep_their_order_and_must_agree():
    Path("t").mkdir()
    FRAME[:2].to_parquet("t/part.2.parquet")
    FRAME[2:].to_parquet("t/part.10.parquet")
    assert_clean(noticed(read_dataset, "t")[0])
    FRAME[["x"]].to_parquet("t/other.parquet")
    with pytest.raises(InputError, match="differ in the columns 'id', 'label', 'y'"):
        read_dataset("t")


def test_a_range_index_of_parquet_is_the_id_unless_it_is_the_default():
    FRAME[["x", "y"]].set_axis(pd.RangeIndex(101, 104)).to_parquet("t.parquet")
    Path("y.csv").write_text("id,label\n103,c\n101,a\n102,b\n")
    data, _ = noticed(read_dataset, "t.parquet", labels="y.csv")
    assert (data.items, data.y.tolist()) == (["101", "102", "103"], ["a", "b", "c"])
    FRAME[["x", "y"]].to_parquet("t.parquet")
    assert read_table("t.parquet").columns == ["x", "y"]


def test_typed_columns_are_transposed():
    pd.DataFrame({"gene": ["g", "h"], "s1": [1, 2], "s2": [0.5, None]}).to_parquet("t.parquet")
    table = read_table("t.parquet").transposed()
    assert (table.columns, table.text(0)) == (["", "g", "h"], ["s1", "s2"])
    assert_array_equal(table.numbers([1, 2]), [[1, 2], [0.5, np.nan]])


@pytest.mark.parametrize("seed", range(10))
def test_splitting_at_once_agrees_with_splitting_row_by_row(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    cells = [
        "1",
        " 2.5 ",
        "",
        "a b",
        '"c,d"',
        '"e\nf"',
        '"g""h"',
        '""',
        ' "i"',
        'j"',
        '"k"l',
        '"',
        "\n",
    ]
    odds = np.array([10] * 8 + [1] * 5) / 85

    def outcome(content):
        try:
            table, notices = table_of(content, header=range(1, 2))
        except InputError as error:
            return str(error)
        return [table.text(j) for j in range(2)], table.lines, notices

    rows = rng.choice(cells, (30, 5, 2), p=odds)
    files = ["p,q\n" + "\n".join(map(",".join, file)) + "\n" * (seed % 3) for file in rows]
    at_once = list(map(outcome, files))
    monkeypatch.setattr(_delimited, "split_at_once", lambda *_: None)
    assert at_once == list(map(outcome, files))


@pytest.mark.parametrize("cell", ["3", "", "NA"])
def test_a_row_that_groups_the_columns_is_skipped_despite_a_missing_number(tmp_path, cell):
    path = tmp_path / "sizes.csv"
    path.write_text(f"photo,,size\nfile,label,width\na,cat,1\nb,dog,{cell}\nc,cat,2\nd,dog,5\n")
    with pytest.warns(UserWarning, match="skipped line 1"):
        assert read_table(path).columns == ["file", "label", "width"]
