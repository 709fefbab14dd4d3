from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from taxokern.datasets import read_dataset

pytestmark = pytest.mark.filterwarnings("error")


def test_images_are_found_in_order_among_junk_and_loops(touch):
    images = touch("d/Zebu/1.png", "d/cafz/1.webp", "d/cafe\u0301/a b.JPG", "d/dog/1.jpg")
    touch("d/.DS_Store", "d/dog/Thumbs.db", "d/dog/._1.jpg", "d/__MACOSX/dog/1.jpg", "out/x/1.jpg")
    for link, target in {"loop": "..", "above": "../..", "self": "self", "z": "../Zebu"}.items():
        Path("d/dog", link).symlink_to(target)
    data = read_dataset("d")
    assert list(map(Path, images)) == data.X
    assert data.y.tolist() == ["Zebu", "cafz", "café", "dog"]


def test_a_linked_class_folder_is_followed(touch):
    touch("d/cat/1.jpg", "store/1.jpg")
    Path("d/dog").symlink_to("../store")
    assert read_dataset("d").y.tolist() == ["cat", "dog"]


def test_one_name_under_two_parents_stays_two_classes(touch):
    touch("a/bird/crane/1.jpg", "a/bird/owl/1.jpg", "b/bird/owl/1.jpg", "b/machine/crane/1.jpg")
    with pytest.warns(UserWarning, match="share a name"):
        data = read_dataset(["a", "b"])
    assert data.y.tolist() == ["bird > crane", "owl", "owl", "machine > crane"]


@pytest.mark.parametrize(("name", "message"), [("2.jpg", "without a label"), ("c/2.HEIC", "HEIC")])
def test_images_left_out_are_counted(touch, name, message):
    touch("d/c/1.jpg", f"d/{name}")
    with pytest.warns(UserWarning, match=f"Left out 1 .*{message}"):
        assert len(read_dataset("d")) == 1


@pytest.mark.parametrize("layout", ["d/{split}/{name}/1.jpg", "d/{name}/{split}/1.jpg"])
def test_split_folders_are_never_classes(touch, layout):
    touch(*(layout.format(split=s, name=n) for s in ("Train", "test") for n in ("cat", "dog")))
    data = read_dataset("d", split="train")
    assert data.y.tolist() == ["cat", "dog"]
    assert all("Train" in item for item in data.items)
    assert len(read_dataset("d", labelled=False)) == 4
    with pytest.raises(ValueError, match=r"divided into 'Train', 'test'.*--split"):
        read_dataset("d")
    with pytest.raises(ValueError, match="Choose one of 'Train', 'test'"):
        read_dataset("d", split="val")


def test_a_list_file_selects_images(touch, write):
    touch("d/cat/1.jpg", "d/cat/2.jpg", "d/dog/1.jpg")
    data = read_dataset("d", split=write("keep.txt", "dog\\1\r\n\r\n2.jpg\r\n"))
    assert [Path("d/dog/1.jpg"), Path("d/cat/2.jpg")] == data.X


def test_flat_folders_and_single_images_need_no_labels(touch):
    touch("d/1.jpg", "2.png")
    data = read_dataset(["d", "2.png"], labelled=False)
    assert (data.X, data.y) == ([Path("d/1.jpg"), Path("2.png")], None)
    assert data.take([]).items == []
    with pytest.raises(ValueError, match="have no labels"):
        read_dataset("d")


@pytest.fixture
def voc(touch, write):
    touch(*(f"kit/voc/JPEGImages/00{i}.jpg" for i in range(1, 5)))
    for name, text in {
        "train": "001\n002\n003\n",
        "val": "004\n",
        "potted_plant_train": "003  1\n001 -1\n002  0\n",
        "cat_train": "001  1\n002 -1\n003 -1\n",
        "cat_val": "004  1\n",
    }.items():
        write(f"kit/voc/ImageSets/Main/{name}.txt", text.replace("\n", "\r\n"))
    return "kit/voc"


def test_voc_difficult_images_are_unknown(voc, write):
    data = read_dataset(voc, split="train")
    assert [path.stem for path in data.X] == ["001", "002", "003"]
    assert list(data.y) == ["cat", "potted_plant"]
    assert_array_equal(data.y, [[1, 0], [0, np.nan], [0, 1]])
    assert_array_equal(data.take(np.array([False, False, True])).y, [[0, 1]])
    assert data.take([0]).ap_definition == "11-point"
    own = read_dataset(voc, split=write("own.txt", "004\n003\n"))
    assert_array_equal(own.y, [[1, np.nan], [0, 1]])
    assert len(read_dataset(voc, labelled=False)) == 4


def test_voc_mistakes(voc, write):
    for split in (None, "test"):
        with pytest.raises(ValueError, match="Choose one of 'train', 'val' with --split"):
            read_dataset(voc, split=split)
    with pytest.raises(ValueError, match="part of a VOC dataset"):
        read_dataset("kit")
    write(f"{voc}/ImageSets/Main/cat_val.txt", "\n004 2\n")
    with pytest.raises(ValueError, match=r"cat_val\.txt, line 2"):
        read_dataset(voc, split="val")


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        (["nowhere"], {}, "does not exist"),
        (["empty"], {}, "holds no images"),
        (["d", "t.csv"], {}, "cannot be read together"),
        (["d", "./d"], {}, "given twice"),
        (["t.xls"], {}, "Save it as CSV"),
        (["d"], {"groups": "site"}, "no column 'site'"),
    ],
)
def test_bad_sources(touch, sources, options, message):
    touch("d/cat/1.jpg", "t.csv", "t.xls", "empty/notes.txt")
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read_dataset(sources, **options)


def test_a_class_has_one_name_in_every_split(touch, write):
    touch("d/train/bird/crane/1.jpg", "d/train/machine/crane/1.jpg", "d/train/bird/owl/1.jpg")
    touch("d/test/bird/crane/2.jpg", "d/test/owl/2.jpg")
    one = write("one.txt", "machine/crane/1.jpg")
    with pytest.warns(UserWarning, match="share a name"):
        assert read_dataset("d", split="test").y.tolist() == ["bird > crane", "owl"]
    with pytest.warns(UserWarning, match="share a name"):
        assert read_dataset("d/train", split=one).y.tolist() == ["machine > crane"]
