from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from taxokern.datasets import read_dataset
from taxokern.datasets._internal import spelled_as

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


@pytest.mark.parametrize(("name", "message"), [("2.jpg", "without a label"), ("c/2.NEF", "raw")])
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


def classes(*sources, **options):
    return read_dataset(list(sources) or "d", **options).y.tolist()


@pytest.mark.parametrize("name", ["train", "Test", "valid", "bullet_train", "test_tube"])
def test_a_class_may_be_named_like_a_split(touch, name):
    names = sorted(["bus", "val", name])
    touch(*(f"d/{split}/{n}/1.jpg" for split in ("train", "test") for n in names))
    touch(*(f"e/{n}/{split}/1.jpg" for split in ("train", "test") for n in names))
    assert classes("d/train") == classes("d/test") == names
    for root, depth in ("d", 1), ("e", 2):
        for split in "train", "test":
            data = read_dataset(root, split=split)
            assert data.y.tolist() == names
            assert {path.parts[depth] for path in data.X} == {split}


def test_a_lone_or_nested_train_is_a_class(touch):
    touch("d/animal/cat/1.jpg", "d/vehicle/train/1.jpg", "e/bullet_train/1.jpg", "e/train/1.jpg")
    assert read_dataset("d").class_paths == [("animal", "cat"), ("vehicle", "train")]
    assert classes("e") == ["bullet_train", "train"]


@pytest.mark.parametrize(
    "splits",
    [
        ("TRAINING", "Testing"),
        ("train2017", "val2017"),
        ("seg_train", "seg_test"),
        ("train_set", "dev_set"),
        ("TrainSet", "evalset"),
        ("Training Data", "validation-data"),
        ("Training", "PublicTest"),
        ("train", "test1"),
    ],
)
@pytest.mark.parametrize("layout", ["d/{0}/{1}/1.jpg", "d/{1}/{0}/1.jpg", "d/{0}/{0}/{1}/1.jpg"])
def test_splits_in_any_spelling_are_never_pooled(touch, splits, layout):
    touch(*(layout.format(split, name) for split in splits for name in ("cat", "train")))
    with pytest.raises(ValueError, match=f"divided into '{splits[0]}', '{splits[1]}'"):
        read_dataset("d")
    for split in splits:
        data = read_dataset("d", split=split)
        assert data.y.tolist() == ["cat", "train"]
        assert [Path(layout.format(split, name)) for name in ("cat", "train")] == data.X


def test_another_spelling_of_the_split_is_announced(touch):
    touch("d/cat/train/1.jpg", "d/cat/test/1.jpg", "d/dog/Training/1.jpg", "d/dog/Testing/1.jpg")
    with pytest.warns(UserWarning, match="--split train selects the folder 'Training'"):
        assert classes(split="train") == ["cat", "dog"]


@pytest.mark.parametrize("other", ["extra/cat", "extra/train", "."])
def test_images_beside_the_splits_are_counted(touch, other):
    touch("d/train/cat/1.jpg", "d/train/dog/1.jpg", "d/test/cat/1.jpg", f"d/{other}/2.jpg")
    with pytest.raises(ValueError, match="divided into 'train'"):
        read_dataset("d")
    with pytest.warns(UserWarning, match="leaves out 1 image outside the folders of splits"):
        assert classes(split="train") == ["cat", "dog"]


@pytest.mark.parametrize(
    "layout", ["d/{}/images", "d/{}/JPEG", "d/{}/train", "d/train/{}", "d/train/{}/Photos"]
)
def test_a_folder_that_only_wraps_others_is_no_class(touch, layout):
    touch(*(f"{layout.format(name)}/1.jpg" for name in ("cat", "dog")))
    data = read_dataset("d")
    assert (data.y.tolist(), data.class_paths) == (["cat", "dog"], [("cat",), ("dog",)])


def test_images_is_a_class_among_other_classes(touch):
    touch("d/images/1.jpg", "d/text/1.jpg", "d/cat/images/1.jpg")
    assert classes() == ["cat", "images", "text"]


def test_older_models_keep_their_names_for_wrapped_classes():
    paths = [Path("d/test/cat/images/1.jpg"), Path("d/test/rail/train/1.jpg")]
    known = ["cat > images", "rail > train"]
    assert spelled_as(known, np.array(["cat", "train"]), paths).tolist() == known


@pytest.mark.parametrize("name", ["unsorted", "Unlabeled", "_to sort", "New folder (2)"])
def test_a_folder_that_looks_like_no_class_gets_a_notice(touch, name):
    touch("d/cat/1.jpg", f"d/{name}/1.jpg")
    with pytest.warns(UserWarning, match="--ignore-folder"):
        assert name in classes()
    assert classes(ignore_folder=name) == ["cat"]


def test_ignored_folders(touch):
    touch(*(f"d/{name}/{kind}/1.png" for name in ("cat", "dog") for kind in ("images", "masks")))
    touch("d/old/deep/1.cr2", "t.csv")
    assert classes(ignore_folder=["Masks", "d/old/"]) == ["cat", "dog"]
    assert classes(ignore_folder=["cat/masks", "dog/masks", "old"]) == ["cat", "dog"]
    with pytest.raises(ValueError, match=r"no folder in 'd' is called 'mask'\..*'masks'"):
        read_dataset("d", ignore_folder=["old", "mask"])
    with pytest.warns(UserWarning, match="is called 'mask'"):
        assert (
            len(read_dataset("d", ignore_folder=["old", "mask"], columns={}, labelled=False)) == 4
        )
    with pytest.raises(ValueError, match="only to folders of images"):
        read_dataset("t.csv", ignore_folder="old")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("2.HEIC", r'1 HEIC photo.*pip install "\.\[heic\]"'),
        ("2.avif", "1 AVIF photo.*upgrade pillow"),
        ("2.RAF", "1 raw photo.*Convert"),
        ("2.jxl", "1 JXL image.*Convert"),
    ],
)
def test_formats_that_cannot_be_read_are_counted(touch, monkeypatch, name, message):
    monkeypatch.setattr("taxokern.datasets.images._folders.find_spec", lambda name: None)
    monkeypatch.setattr("PIL.Image.registered_extensions", dict)
    files = touch("d/c/1.jpg", f"d/c/{name}")
    for sources in "d", files:
        with pytest.warns(UserWarning, match=f"Left out {message}"):
            assert [Path(files[0])] == read_dataset(sources, labelled=False).X
    with pytest.warns(UserWarning, match=message), pytest.raises(ValueError, match="no images"):
        read_dataset(files[1], labelled=False)
