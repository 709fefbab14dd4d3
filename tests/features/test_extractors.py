from pathlib import Path

import numpy as np
import pytest

from taxokern import Views
from taxokern.features import FeatureSpec, ImageFeatures
from taxokern.features._batches import map_batches
from taxokern.features._classical.specs import FAST
from taxokern.features._extractors import NAMED_FEATURES, extractors_for


def test_every_form_of_features(tmp_path):
    folder, table = tmp_path / "c++", tmp_path / "own.toml"
    folder.mkdir()
    table.write_text('[[features]]\nfamily = "HoG"\ncolours = "rgb"')
    spec = FeatureSpec("HoC", "rgb")
    given = ["dinov2 + fast+hf:a/b", str(folder), table, spec, "fast", "hf:facebook/dinov2-small"]
    handcrafted, *backbones = extractors_for(given)
    assert handcrafted.specs == (*FAST, FeatureSpec("HoG", "rgb"), spec)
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
    assert (handcrafted.specs, backbone.name) == (FAST, "facebook/dinov2-small")
    for folder in (Path("dinov2"), "./dinov2"):
        assert extractors_for(folder)[0].name == str(Path("dinov2").resolve())


def test_fast_and_paper_cannot_be_joined_and_the_message_says_so():
    with pytest.raises(ValueError, match=r"'sift-grey' twice.*fast and paper"):
        extractors_for("fast+paper")


def test_a_named_backbone_has_one_family_under_both_spellings():
    families = [
        extractors_for(n)[0].family for n in ("dinov2", "hf:facebook/dinov2-small", "hf:a/b")
    ]
    assert families == ["dinov2", "dinov2", "b"]
    assert extractors_for("dinov2")[0] is not extractors_for("dinov2")[0]


def test_what_an_extractor_says_of_itself():
    forest = FeatureSpec("BoW-S", codebook="forest")
    extractors = [extractors_for(f)[0] for f in (FeatureSpec("HoG"), "fast", forest, "dinov2")]
    assert [e.learns_from for e in extractors] == ["nothing", "images", "labels", "nothing"]
    assert [e.pretrained for e in extractors[:3]] == [None] * 3
    assert "facebook/dinov2-small" in extractors[3].pretrained


class MeanColour:
    name, learns_from, pretrained = "mean", "nothing", None

    def fit(self, images, y, options):
        pass

    def fingerprint(self):
        return "mean 1"

    def extract(self, images, rows, *, n_jobs, device):
        def means(pixels, _):
            return [{"rgb": image.mean(axis=(0, 1))} for image in pixels]

        return map_batches(means, images, rows, n_jobs, size=2)

    def views(self, records):
        return Views({"mean": [np.zeros(3) if r is None else r["rgb"] for r in records]})


def test_a_new_extractor_is_one_class_and_one_entry(monkeypatch, tmp_path):
    monkeypatch.setitem(NAMED_FEATURES, "mean", [MeanColour()])
    images = [np.full((40, 40, 3), (1, 2, 3), np.uint8), tmp_path / "gone.jpg"]
    features = ImageFeatures(["mean", FeatureSpec("HoC", tilings="1x1")], on_error="absent")
    with pytest.warns(UserWarning, match="gone.jpg"):
        X = features.fit_transform(images)
    assert X["mean"].tolist() == [[1, 2, 3], [0, 0, 0]]
    absent = {name: mask.tolist() for name, mask in X.absent.items()}
    assert absent == {"hoc-grey-1x1": [False, True], "mean": [False, True]}
    monkeypatch.delattr(MeanColour, "extract")  # The cache has it now.
    assert features.transform(images[:1])["mean"].tolist() == [[1, 2, 3]]
