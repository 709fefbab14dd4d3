"""Cutting tables into views by patterns and by gene sets."""

import numpy as np
import pytest
from scipy import sparse

from taxokern import InputError, Views
from taxokern.datasets import Dataset
from taxokern.datasets._internal import plan_cut
from taxokern.exceptions import InputWarning


def tables(**columns):
    blocks = {table: np.tile(np.arange(len(names)), (2, 1)) for table, names in columns.items()}
    return Views(blocks, columns=columns)


def views_of(X, views=(), sets=()):
    cut, _ = plan_cut(X, views, sets)
    return {view: cut.features(view) for view in cut.sources}


@pytest.fixture
def gmt(tmp_path):
    def write(text):
        (tmp_path / "sets.gmt").write_bytes(text.encode())
        return [f"t={tmp_path / 'sets.gmt'}"]

    return write


def test_patterns_mind_case_keep_text_columns_whole_and_lose_nothing():
    X = tables(t=["m1", "MYC", "sex == f", "sex == m", "age"])
    assert views_of(X, ["t=m*", "clinical=sex", "clinical=age"]) == {
        "t": ["m1"],
        "clinical": ["sex == f", "sex == m", "age"],
        "t (rest)": ["MYC"],
    }
    with pytest.warns(InputWarning, match="Several --view patterns match 'age'"):
        assert views_of(X, ["a=*", "b=age"])["b"] == ["age"]


def test_a_pattern_names_its_table_if_several_match():
    X = tables(rna=["A", "B"], cnv=["B", "A"])
    with pytest.raises(InputError, match="Name the table, as in a=rna:PATTERN"):
        views_of(X, ["a=A"])
    assert views_of(X, ["a=cnv:A"]) == {"a": ["A"], "rna": ["A", "B"], "cnv": ["B"]}


@pytest.mark.parametrize(
    ("views", "sets", "message"),
    [
        (["A"], [], "write it as NAME=PATTERN"),
        (["a=A,b"], [], "no feature matches 'b'"),
        (["u=A"], [], "two views would be named 'u'"),
        ([], ["v=sets.gmt"], "--sets names 'v', but the views are 't', 'u'"),
    ],
)
def test_wrong_options_are_named(views, sets, message):
    with pytest.raises(InputError, match=message):
        views_of(tables(t=["A", "B"], u=["C"]), views, sets)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_repeated_genes_absent_rows_and_unlabelled_rows_are_cut_alike(gmt, form):
    X = Views(
        {"t": form(np.array([[1.0, 2, 3], [4, 5, 6]]))},
        columns={"t": ["A", "B", "A"]},
        absent={"t": np.array([False, True])},
    )
    cut, _ = plan_cut(X, [], gmt("s\t\tA\n"))
    result = cut.apply(Dataset(["a", "b"], X, _unlabelled=Dataset(["c", "d"], X)))
    for views in result.X, result._unlabelled.X:
        np.testing.assert_array_equal(views.to_table(), [[1, 3, 2], [np.nan] * 3])


@pytest.mark.parametrize(
    "text",
    [
        "s\tabout\tA\tB\nr\t\tB\tC",
        "\ufeffs\tabout\tA\tB\t\t\r\n\t\t\r\nr\t\tB\tC\tC\r\n",
        '# made today\n"s"\t"about, and more"\t"A"\t"B"\nr\t"open\t B \tC\nr\t\tC\tB\n',
    ],
)
def test_sets_as_people_save_them(gmt, text):
    assert views_of(tables(t=[*"ABC"]), [], gmt(text)) == {"t:s": ["A", "B"], "t:r": ["B", "C"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no genes"),
        ("s,about,A,B", "line 1 has no tab"),
        ("s\t\tA\n\t\tB", "line 2 starts without a name"),
        ("s\t\tA\ns\t\tB", "line 2: an earlier set is also called 's'"),
        ("s\t\t999\t1000", r"No gene of .* \('1000', '999'\) is a column of view 't' \('A', 'B'\)"),
    ],
)
def test_unusable_sets_are_refused(gmt, text, message):
    with pytest.raises(InputError, match=message):
        views_of(tables(t=[*"AB"]), [], gmt(text))


@pytest.mark.parametrize(
    ("text", "message"), [("s\t\ta\tB", "another case"), ("s\tA\tB", "the gene 'A' is not in 's'")]
)
def test_a_near_miss_is_named_and_not_matched(gmt, text, message):
    with pytest.warns(InputWarning, match=message):
        assert views_of(tables(t=[*"AB"]), [], gmt(text))["t:s"] == ["B"]


def test_the_starred_text_is_the_gene_only_if_no_whole_name_is(gmt):
    sets = gmt("s\t\tCDH1\tF3\n")
    assert views_of(tables(w=["CDH1", "CDF3"]), ["t=CD*"], sets)["t:s"] == ["CDH1"]
    assert views_of(tables(w=["F3|2152", "A|1"]), ["t=*|*"], sets)["t:s"] == ["F3|2152"]
