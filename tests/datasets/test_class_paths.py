import pytest
from PIL import Image

from taxokern import Taxonomy
from taxokern.datasets import read_dataset


def test_nested_folders_give_a_taxonomy(tmp_path):
    for folder in ["bird", "bird/crane", "bird/owl", "machine/crane"]:
        (tmp_path / "train" / folder).mkdir(parents=True)
        (tmp_path / "train" / folder / "1.jpg").touch()
    with pytest.warns(UserWarning, match="share a name"):
        data = read_dataset(tmp_path, split="train")
    tax = Taxonomy.from_paths(data.class_paths)
    assert [tax.path(label) for label in data.y] == data.class_paths
    assert tax.compact(data.y).children("bird") == ["bird > crane", "owl"]


def test_a_folder_of_images_beside_another_is_not_a_class_in_silence(tmp_path):
    for folder in "cat/images", "cat/masks", "dog/images":
        (tmp_path / folder).mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(tmp_path / folder / "1.jpg")
    with pytest.warns(UserWarning, match="--ignore-folder"):
        assert read_dataset(tmp_path).y.tolist() == ["cat > images", "masks", "dog > images"]
    assert read_dataset(tmp_path, ignore_folder="masks").y.tolist() == ["cat", "dog"]
