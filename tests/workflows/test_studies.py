from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from taxokern.datasets import read_dataset
from taxokern.features import ImageFeatures
from taxokern.workflows._studies import prepare_study


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_forest_codebook_sees_none_of_the_rows_that_remain(tmp_path, monkeypatch):
    folder, rng = tmp_path / "photos", np.random.default_rng(0)
    for name in "red", "green", "blue":
        (folder / name).mkdir(parents=True)
        for number, pixels in enumerate(rng.integers(256, size=(6, 24, 24, 3), dtype=np.uint8)):
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    (folder / "blue/copy.png").write_bytes((folder / "blue/0.png").read_bytes())
    (folder / "blue/broken.png").write_text("no image")
    specs = tmp_path / "forest.toml"
    specs.write_text('[[features]]\nfamily = "BoW-S"\ncodebook = "forest"\nwords = 16\n')
    seen, fit = [], ImageFeatures.fit
    monkeypatch.setattr(ImageFeatures, "fit", lambda *args: (seen.extend(args[1]), fit(*args)))

    extractor = ImageFeatures(str(specs), on_error="absent", cache=False, n_jobs=1)
    study = prepare_study(read_dataset(folder), extractor)
    kept, seen = set(map(Path, study.dataset.items)), set(seen) - {folder / "blue/broken.png"}
    assert not kept & seen
    assert len(kept | seen) == 19 == len(seen) + len(study.X)
    assert (folder / "blue/0.png" in kept) == (folder / "blue/copy.png" in kept)
    assert "then left out" in study.caveats[0]
