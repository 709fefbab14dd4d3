"""Whatever is wrong with a file, reading it raises no other error than `InputError`."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from taxokern import Taxonomy, Views
from taxokern.datasets import read_dataset
from taxokern.datasets._internal import options_of, read_batches, read_training_kernels, write_npz
from taxokern.exceptions import InputError

pytestmark = pytest.mark.filterwarnings("ignore::taxokern.exceptions.InputWarning")

IDS, Y = list("abcd"), np.array(list("xyxy"))
TABLE = pd.DataFrame({"id": IDS, "size": [1.5, 2, 3, 4], "label": Y})
COCO = {
    "images": [{"id": 1, "file_name": "a.jpg"}],
    "categories": [{"id": 1, "name": "x"}],
    "annotations": [{"image_id": 1, "category_id": 1}],
}
XML = "<annotation><object><name>x</name></object></annotation>"
WRITERS = {
    "table.csv": lambda path: TABLE.to_csv(path, index=False),
    "table.xlsx": lambda path: TABLE.to_excel(path, index=False),
    "table.parquet": TABLE.to_parquet,
    "plain.npz": lambda path: np.savez(path, view=np.eye(4), label=Y, id=IDS),
    "sparse.npz": lambda path: write_npz(path, Views({"v": sparse.csr_array(np.eye(4))}), IDS, Y),
    "kernel.npy": lambda path: np.save(path, np.eye(4)),
    "coco.json": lambda path: Path(path).write_text(json.dumps(COCO)),
    "voc/a.xml": lambda path: Path(path).write_text(XML),
    "tree.nwk": lambda path: Path(path).write_text("((x,y)a,z)b;"),
    "list.txt": lambda path: Path(path).write_text("a\nb\n"),
}


def options(**given):
    return options_of(label_column="label", groups=None, id_column=None, transpose=False, **given)


READERS = [
    read_dataset,
    lambda path: list(read_batches([path], options(labelled=False), 2, lambda: None)),
    lambda path: read_training_kernels([path], options(labelled=False)),
    lambda path: read_dataset("photos", labels="voc" if path.suffix == ".xml" else path),
    lambda path: read_dataset("photos", split=path, labelled=False),
    Taxonomy.read,
]


@pytest.fixture
def contents(touch):
    touch(*(f"photos/{name}.jpg" for name in IDS))
    Path("voc").mkdir()
    for name, write in WRITERS.items():
        write(name)
    return {name: Path(name).read_bytes() for name in WRITERS}


def n_readers_that_accept(path, content):
    path.write_bytes(content)
    accepted = 0
    for read in READERS:
        with suppress(InputError):
            read(path)
            accepted += 1
    return accepted


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_flipped_and_misnamed_files(contents, name):
    content, path, rng = contents[name], Path(name), np.random.default_rng(0)
    assert n_readers_that_accept(path, content) > n_readers_that_accept(path, b"")
    for at in rng.integers(len(content), size=8):
        n_readers_that_accept(path, content[:at])
        n_readers_that_accept(path, content[:at] + rng.bytes(1) + content[at + 1 :])
    for other in contents.values():
        n_readers_that_accept(path, other)


def test_an_npy_header_with_an_open_bracket(contents):
    assert (
        n_readers_that_accept(Path("kernel.npy"), contents["kernel.npy"].replace(b"}", b"(")) == 0
    )


def test_a_json_number_with_too_many_digits(contents):
    Path("coco.json").write_bytes(contents["coco.json"].replace(b"1", b"9" * 5000))
    with pytest.raises(InputError, match=r"coco\.json has a huge number"):
        read_dataset("photos", labels="coco.json")


def test_an_archive_whose_members_lie_before_its_start(contents):
    content = bytearray(contents["plain.npz"])
    content[-4] = 1  # in the offset of the zip file's directory
    assert n_readers_that_accept(Path("plain.npz"), content) == 0


@pytest.mark.parametrize(
    "layout", ["[]", '{"shapes": [1]}', '{"shapes": {"v": []}}', "[" * 10**5], ids=len
)
def test_a_faulty_layout(layout):
    np.savez("a.npz", label=Y, **{"taxokern/layout": layout})
    for read in READERS[:3]:
        with pytest.raises(InputError, match="does not hold valid views"):
            read(Path("a.npz"))


@pytest.mark.parametrize("option", ["label_column", "groups", "id_column", "drop", "split"])
def test_an_error_names_the_option_at_fault(contents, option):
    with pytest.raises(InputError, match="nowhere") as caught:
        read_dataset("table.csv", **{option: "nowhere"})
    assert (caught.value.option, caught.value.row) == (option, None)
