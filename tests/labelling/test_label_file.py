import csv
import multiprocessing
import time
from contextlib import closing

import numpy as np
import pytest

from taxokern import InputError
from taxokern.datasets import read_dataset
from taxokern.labelling import _label_file
from taxokern.labelling._label_file import LabelFile
from taxokern.labelling._photos import Photos
from taxokern.labelling._sheet import Answer

pytestmark = pytest.mark.filterwarnings("ignore::taxokern.exceptions.InputWarning")


@pytest.fixture
def path(pile, monkeypatch):
    monkeypatch.setattr(_label_file, "_SETTLE_SECONDS", 0)
    return pile.with_name("labels.csv")


def opened(path):
    return closing(LabelFile(path, Photos(path.with_name("photos"))))


def save(file, labels, marks=()):
    """`labels` has a label, a tuple of them or None, by the photo's name without its suffix."""
    file.reload()
    file.save(
        {
            file.photos.row_of(f"{name}.png"): given
            and Answer((given,) if isinstance(given, str) else given, frozenset(marks))
            for name, given in labels.items()
        }
    )


def as_fit_reads(path):
    data = read_dataset(path.with_name("photos"), labels=path)
    y = (
        data.y.tolist()
        if data.y.ndim == 1
        else [tuple(r.index[r == 1]) for _, r in data.y.iterrows()]
    )
    return {image.stem: labels for image, labels in zip(data.X, y, strict=True)}


def test_a_spreadsheets_file_keeps_all_but_the_changed_cells(path):
    head = (
        '\ufeff# Survey\r\nnote;Label;Filename\r\n"café; wet\r\n007";red;C:\\photos\\red-00.png\r\n'
    )
    path.write_bytes(f"{head}=A1;;red-01\r\n1,50;blue;lost.png".encode())
    with opened(path) as file:
        save(file, {"red-01": "rosé", "blue-00": "blue"})
        tail = "=A1;rosé;red-01\r\n1,50;blue;lost.png\r\n;blue;blue-00.png\r\n"
        assert path.read_bytes() == (head + tail).encode()
        assert as_fit_reads(path) == {"red-00": "red", "red-01": "rosé", "blue-00": "blue"}
        save(file, {"red-01": None, "blue-00": None})
    assert path.read_bytes() == f"{head}=A1;;red-01\r\n1,50;blue;lost.png\r\n".encode()


@pytest.mark.parametrize("content", ["", "file,label", "label\tfile\n\n"])
def test_a_file_without_rows_is_carried_on(path, content):
    path.write_text(content)
    with opened(path) as file:
        save(file, {"red-00": "red"}, marks=["random"])
    assert as_fit_reads(path) == {"red-00": "red"}


def test_a_row_of_totals_grows_with_the_table(path):
    path.write_text("file,label,size\nred-00.png,red,1.5\nred-01.png,red,2.5\nTotal,,4\n")
    with opened(path) as file:
        save(file, {"blue-00": "blue"}, marks=["random"])
    assert as_fit_reads(path) == {"red-00": "red", "red-01": "red", "blue-00": "blue"}


def test_a_file_with_two_rows_of_headings_keeps_its_header(path):
    before = "Details,,Values\nfile,label,size\nred-00.png,red,1.5\nred-01.png,red,2.5\n"
    path.write_text(before)
    with opened(path) as file:
        save(file, {"blue-00": "blue"})
    assert path.read_text().startswith(before)
    assert as_fit_reads(path) == {"red-00": "red", "red-01": "red", "blue-00": "blue"}


def test_names_stay_text_for_fit_and_for_spreadsheets(path):
    names = [
        "007",
        "NA",
        "None",
        "1.0",
        "=cmd()",
        "@x",
        "<script>",
        'say "hi"',
        "tench, Tinca",
        "蝶",
    ]
    given = {f"red-{n:02}": name for n, name in enumerate(names)}
    with opened(path) as file:
        save(file, given)
    assert as_fit_reads(path) == given
    cells = [cell for row in csv.reader(path.read_text("utf-8").splitlines()) for cell in row]
    assert not any(cell.startswith(("=", "@")) for cell in cells)
    with opened(path) as file:
        assert sorted(answer.labels[0] for answer in file.answers.values()) == sorted(names)


@pytest.mark.parametrize(
    ("first", "cell"), [("", "a|b"), ("red-05.png,a;c\nred-06.png,a\n", "a;b")]
)
def test_several_labels_are_joined_as_the_file_does(path, first, cell):
    path.write_text(f"file,label\n{first}")
    with opened(path) as file:
        save(file, {"red-00": ("a", "b"), "red-01": "b"})
    assert f"red-00.png,{cell}\n" in path.read_text()
    assert as_fit_reads(path).items() >= {"red-00": ("a", "b"), "red-01": ("b",)}.items()


def test_a_second_label_does_not_turn_unlabelled_rows_into_negatives(path):
    path.write_text("file,label,site\nred-00.png,,x\nred-01.png,,y\nred-02.png,,z\n")
    with opened(path) as file:
        save(file, {"red-00": ("a", "b"), "red-01": "b"})
    y = read_dataset(path.with_name("photos"), labels=path).y
    np.testing.assert_array_equal(y, [[1, 1], [0, 1], [np.nan, np.nan]])


@pytest.mark.parametrize("stem", [" a", "\xa0a", "=a", "'=a", "#1", "a, b"])
def test_a_photo_with_an_odd_name_keeps_its_label(pile, path, stem):
    (pile / "red-00.png").rename(pile / f"{stem}.png")
    with opened(path) as file:
        save(file, {stem: "red", "blue-00": "blue"})
    assert as_fit_reads(path) == {stem: "red", "blue-00": "blue"}


@pytest.mark.parametrize("name", ["a|b", "#N/A", "gull", '["a"]'])
def test_a_name_that_fit_would_misread_is_refused(path, name):
    path.write_text(before := 'file,label\nred-00.png,"gull, juvenile"\n')
    with opened(path) as file, pytest.raises(InputError, match=r"Not saved: .* would be read"):
        save(file, {"red-01": name})
    assert path.read_text() == before


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,label\nred-00.png,rosé\n".encode("cp1252"), "line 2: the text is not UTF-8"),
        (b"file,species\nred-00.png,red\n", "one headed 'label'"),
        (b"site,shot,label\n", "head the column that is to name the photos"),
        (b"file,label\nother.png,red\n", "no name in column 'file'"),
        (b"file,label\nred-00.png,red\nred-00.png,blue\n", "different labels"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_alone(path, content, message):
    with opened(path) as file:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            save(file, {"blue-00": "blue"})
    assert path.read_bytes() == content


def test_a_spreadsheet_that_saves_an_old_copy_loses_no_answer(path):
    with opened(path) as file:
        save(file, {"red-00": "red", "red-01": "red", "red-02": "red"})
        save(file, {"blue-00": "blue", "red-02": "orange"})  # after the spreadsheet opened it
        save(file, {"teal-00": "teal"})
        for _ in range(2):  # It corrects red-00, deletes red-01 and adds a column.
            path.write_text("file,label,site\nred-00.png,pink,x\nred-02.png,red,y\n")
            file.reload()
            assert path.read_text().split() == [
                "file,label,site",
                *("red-00.png,pink,x", "red-02.png,orange,y"),
                *("blue-00.png,blue,", "teal-00.png,teal,"),
            ]
        assert "3 answers" in file.notice
        path.write_text(fresh := path.read_text().replace("blue-00.png,blue,\n", ""))
        file.reload()
        assert path.read_text() == fresh


def test_a_write_at_the_last_moment_or_a_lost_file_is_not_replaced(path):
    with opened(path) as file:
        save(file, {"red-00": "red"})
        path.write_text(theirs := "file,label\nred-00.png,pink\n")
        with pytest.raises(InputError, match="Another program is writing"):
            file.save({0: Answer(("blue",))})
        assert path.read_text() == theirs
        path.unlink()
        with pytest.raises(InputError, match="gone or empty"):
            file.reload()


def label_for_ever(path, n_saved):
    with opened(path) as file:
        while True:
            file.save({n_saved.value % 60: Answer((f"answer {n_saved.value}",))})
            n_saved.value += 1


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_second_process_is_refused_and_a_kill_loses_nothing(path):
    context = multiprocessing.get_context("fork")
    n_saved = context.RawValue("i", 0)
    for delay in np.random.default_rng(0).uniform(0, 0.02, 3):
        start, process = n_saved.value, context.Process(target=label_for_ever, args=(path, n_saved))
        process.start()
        try:
            while n_saved.value < start + 3 and process.is_alive():
                time.sleep(0.001)
            with pytest.raises(InputError, match="Another `taxokern label` is writing"):
                opened(path)
            time.sleep(delay)
        finally:
            process.kill()
            process.join()
        confirmed = {f"answer {n}" for n in range(n_saved.value)[-59:]}
        assert confirmed <= set(as_fit_reads(path).values())
