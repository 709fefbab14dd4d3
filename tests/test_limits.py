import io
import itertools
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

from taxokern import Taxonomy, load
from taxokern.datasets import read_dataset
from taxokern.features._images import read_pixels
from taxokern.taxonomy import _read, _tree


def jpeg(path, width, height):
    """A small grey picture whose header gives this size. Decoders fill in the rest."""
    Image.new("L", (16, 16), 128).save(path, "JPEG")
    data = bytearray(path.read_bytes())
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, height, width)
    path.write_bytes(data)
    return path


@pytest.mark.filterwarnings("error")
def test_a_phones_200_megapixels_are_read(tmp_path):
    assert read_pixels(jpeg(tmp_path / "a.jpg", 16320, 12240), 0).shape == (288, 384, 3)


def test_too_many_pixels(tmp_path):
    with pytest.raises(ValueError, match=r"a\.jpg: it has more than 300 million pixels"):
        read_pixels(jpeg(tmp_path / "a.jpg", 20_000, 15_001), 0)
    Image.new("L", (1, 1)).save(path := tmp_path / "a.png")
    data = bytearray(path.read_bytes())
    struct.pack_into(">II", data, 16, 20_000, 9_000)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"a\.png: it has more than 179 million pixels"):
        read_pixels(path, 0)


def test_taxonomy_depth(tmp_path):
    names = [f"n{i}" for i in range(5002)]
    assert len(Taxonomy.from_paths([names[:-1]]).ancestors("n5000")) == 5000
    edges = list(itertools.pairwise(names))
    (tmp_path / "a.nwk").write_text("(" * 5001 + "leaf" + ")" * 5001 + ";")
    for build in (
        lambda: Taxonomy.from_paths([names]),
        lambda: Taxonomy.from_edges(edges),
        lambda: Taxonomy.from_edges([*edges, ("n0", "n2")]),
        lambda: Taxonomy.read(tmp_path / "a.nwk"),
    ):
        with pytest.raises(ValueError, match="more than 5,000 steps deep"):
            build()


def test_taxonomy_size(tmp_path, monkeypatch):
    monkeypatch.setattr(_tree, "MAX_NODES", 1000)
    for build in Taxonomy.from_edges, Taxonomy.from_paths:
        assert len(build(("top", leaf) for leaf in range(999)).nodes) == 1000
        with pytest.raises(ValueError, match="more than 1,000 nodes"):
            build(("top", leaf) for leaf in itertools.count())
    monkeypatch.setattr(_read, "MAX_FILE_BYTES", 1000)
    (tmp_path / "a.txt").write_text("a > b\n" * 200)
    with pytest.raises(ValueError, match=r"a\.txt: the file is larger than 1 kB"):
        Taxonomy.read(tmp_path / "a.txt")


def archive_claiming(path, size, content=b""):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", content)
        archive.getinfo("manifest.json").file_size = size
    return path


def test_unpacked_sizes(tmp_path):
    with pytest.raises(ValueError, match=r"a\.tk would unpack from .* to 1.1 GB"):
        load(archive_claiming(tmp_path / "a.tk", 11 * 10**8))
    for read, name in (load, "a.tk"), (read_dataset, "a.npz"):
        with pytest.raises(ValueError, match=f"{name} unpacks to 900 TB, and this machine has"):
            read(archive_claiming(tmp_path / name, 9 * 10**14))


def test_an_npz_array_that_claims_a_huge_shape(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    with pytest.raises(ValueError, match=r"a\.npz is damaged"):
        read_dataset(archive_claiming(tmp_path / "a.npz", 128, header.getvalue()))
