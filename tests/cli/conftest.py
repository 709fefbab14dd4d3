from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from taxokern.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and checks its exit status and that it met no bug."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, bug=False):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        assert bug == ("a bug of its own" in err), err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """train/ and test/, each with a folder of noisy images for each of three colours."""
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for split, size in (("train", 6), ("test", 2)):
        for channel, name in enumerate(["[red]", "green", "blue"]):
            (root / split / name).mkdir(parents=True)
            for number in range(size):
                pixels = rng.integers(80, size=(24, 24, 3), dtype=np.uint8)
                pixels[..., channel] += 170
                Image.fromarray(pixels).save(root / split / name / f"{number}.png")
    return root


@pytest.fixture(scope="session")
def photo_model(photos, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "photos.tk"
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["fit", str(photos), "--split", "train", "-o", str(path), "-p", "2", "-C", "10"])
    return path


@pytest.fixture
def table():
    """60 rows in three well separated classes whose labels are easy to mangle."""
    codes = np.arange(60) % 3
    values = np.random.default_rng(0).normal(size=(60, 3)) + 8 * np.eye(3)[codes]
    frame = pd.DataFrame(values, columns=["x", "y", "z"])
    frame.insert(0, "id", [f"r{row}" for row in range(60)])
    return frame.assign(label=np.array(["007", "=cmd()", "[/bold]"])[codes])
