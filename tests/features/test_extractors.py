from pathlib import Path

import pytest

from taxokern.features import FeatureSpec
from taxokern.features._classical.specs import FEATURE_SETS
from taxokern.features._extractors import extractors_for


def test_every_form_of_features(tmp_path):
    folder, table = tmp_path / "c++", tmp_path / "own.toml"
    folder.mkdir()
    table.write_text('[[features]]\nfamily = "HoG"\ncolours = "rgb"')
    spec = FeatureSpec("HoC", "rgb")
    given = ["dinov2 + fast+hf:a/b", str(folder), table, spec, "fast", "hf:facebook/dinov2-small"]
    handcrafted, *backbones = extractors_for(given)
    assert handcrafted.specs == (*FEATURE_SETS["fast"], FeatureSpec("HoG", "rgb"), spec)
    assert [b.name for b in backbones] == ["facebook/dinov2-small", "a/b", str(folder.resolve())]


@pytest.mark.parametrize("features", ["", "fast+", "hf:", "fast+dino", "microsoft/resnet-50", []])
def test_wrong_names(features):
    with pytest.raises(ValueError, match=r"no features named|is empty"):
        extractors_for(features)


def test_names_are_never_paths_and_paths_never_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("dinov2", "fast+dinov2"):
        Path(name).mkdir()
    handcrafted, backbone = extractors_for("fast+dinov2")
    assert (handcrafted.specs, backbone.name) == (FEATURE_SETS["fast"], "facebook/dinov2-small")
    for folder in (Path("dinov2"), "./dinov2"):
        assert extractors_for(folder)[0].name == str(Path("dinov2").resolve())


def test_fast_and_paper_cannot_be_joined_and_the_message_says_so():
    with pytest.raises(ValueError, match=r"'sift-grey' twice.*fast and paper"):
        extractors_for("fast+paper")
