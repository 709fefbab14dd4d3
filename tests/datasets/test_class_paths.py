import pytest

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
