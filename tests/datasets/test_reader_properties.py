"""Round trips through every format, and mangled files, which may raise only clear errors."""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from taxokern.datasets import read_dataset
from taxokern.exceptions import InputError
from taxokern.features._attributes import attributes_of
from taxokern.features._classical.specs import read_specs
from taxokern.taxonomy import Taxonomy
from taxokern.taxonomy.wordnet._senses import read_senses

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
seeded = partial(
    settings,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

IDS = ["a", "b", "c"]
LETTERS = st.lists(st.sampled_from('abé猫 <&."\\'), max_size=4).map("".join)
NAMES = st.sampled_from(["007", "1.0", "NA", "None"]) | LETTERS.map("x{}y".format)
TABLES = ["csv", "tsv", "xlsx", "parquet"]


def save(frame, suffix):
    path = Path(f"table.{suffix}")
    if suffix == "xlsx":
        frame.to_excel(path, index=False)
    elif suffix == "parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, sep="," if suffix == "csv" else "\t", index=False)
    return path


def long_table(y, suffix):
    rows = [(item, name) for item in IDS for name in y if y.loc[item, name]]
    return save(pd.DataFrame(rows, columns=["file", "label"]), suffix)


def list_table(y, suffix):
    lists = [list(y.columns[y.loc[item] == 1]) for item in IDS]
    cells = lists if suffix == "parquet" else list(map("|".join, lists))
    return save(pd.DataFrame({"file": IDS, "label": cells}), suffix)


def mark_table(y, suffix):
    return save(y.reset_index(names="file"), suffix)


def voc_xml(y):
    Path("xml").mkdir(exist_ok=True)
    for item in IDS:
        names = (f"<object><name>{escape(n)}</name></object>" for n in y if y.loc[item, n])
        Path(f"xml/{item}.xml").write_text(f"<annotation>{''.join(names)}</annotation>", "utf-8")
    return Path("xml")


def coco(y):
    document = {
        "images": [{"id": i, "file_name": f"{item}.jpg"} for i, item in enumerate(IDS)],
        "categories": [{"id": j, "name": name} for j, name in enumerate(y)],
        "annotations": [{"image_id": i, "category_id": j} for i, j in np.argwhere(y).tolist()],
    }
    Path("coco.json").write_text(json.dumps(document))
    return Path("coco.json")


def imageclef(y):
    lines = ["number\tname", *(f"{j}\t{name}" for j, name in enumerate(y))]
    Path("concepts.txt").write_text("\n".join(lines), "utf-8")
    y.to_csv("gt.txt", sep=" ", header=False)
    return Path("gt.txt")


WRITERS = {write.__name__: write for write in (voc_xml, coco, imageclef)} | {
    f"{write.__name__}.{suffix}": partial(write, suffix=suffix)
    for write in (long_table, list_table, mark_table)
    for suffix in TABLES
}


@st.composite
def concepts(draw):
    """Marks that no form can take for one label an item: all concepts, then only the first."""
    names = ["x", *draw(st.lists(NAMES, min_size=1, max_size=3, unique=True))]
    last = [draw(st.integers(0, 1)) for _ in names[1:]]
    return pd.DataFrame([[1] * len(names), [1] + [0] * len(last), [*last, 1]], IDS, names)


def mangled(content, rng):
    """`content` with a few stretches cut out, or replaced by a byte that means something."""
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(content) + 1)
        end = start + rng.choice([0, 1, 1, 2, 5, 12, len(content)])
        piece = bytes(
            rng.choice(list(b"\n\t ,;|\"'<>&[]{}():=0-x\0\xff"), rng.integers(2)).tolist()
        )
        content = content[:start] + piece + content[end:]
    return content


def read_mangled(file, read, times):
    content, rng = file.read_bytes(), np.random.default_rng(0)
    assert read()
    for _ in range(times):
        file.write_bytes(mangled(content, rng))
        with suppress(InputError, OSError):
            read()


@pytest.fixture(autouse=True)
def _images(touch):
    touch(*(f"d/JPEGImages/{item}.jpg" for item in IDS))


@seeded(max_examples=5)
@given(y=concepts())
def test_labels_come_back_from_every_form(y):
    for form, write in WRITERS.items():
        assert read_dataset("d", labels=write(y)).y.to_dict("list") == y.to_dict("list"), form


@seeded(max_examples=10)
@given(
    values=st.lists(st.floats(-1e30, 1e30) | st.just(np.nan), min_size=3, max_size=3), name=NAMES
)
def test_features_come_back_from_every_table(values, name):
    frame = pd.DataFrame({"id": IDS, "size": values, "mass": 1.5, "label": [name, "owl", name]})
    for suffix in TABLES:
        data = read_dataset(save(frame, suffix))
        assert (data.items, data.y.tolist()) == (IDS, frame["label"].tolist()), suffix
        assert_allclose(data.X["table"], frame[["size", "mass"]], rtol=1e-15)


@pytest.mark.parametrize("form", [form for form in WRITERS if not form.endswith("tsv")])
def test_mangled_labels_raise_nothing_but_a_clear_error(form):
    path = WRITERS[form](pd.DataFrame({"cat": [1, 1, 0], "dog": [1, 0, 1]}, IDS))
    file = path / "a.xml" if path.is_dir() else path
    read_mangled(file, partial(read_dataset, "d", labels=path), 20)


def voc_set(_):
    Path("d/ImageSets/Main/val.txt").write_text("a\nb\n")
    return read_dataset("d", split="val")


TEXTS = {
    "features.csv": ("id,size,sex,label\na,1.5,f,x\nb,2,m,y\nc,,f,x\n", read_dataset),
    "turned.tsv": ("gene\ta\tb\ng\t1\t2\nlabel\tx\ty\n", partial(read_dataset, transpose=True)),
    "split.txt": ("a.jpg\nb\n", lambda path: read_dataset("d", split=path, labelled=False)),
    "d/ImageSets/Main/cat_val.txt": ("a  1\nb -1\n", voc_set),
    "pairs.csv": ("parent,child\na,b\na,c\nb,d\n", Taxonomy.read),
    "nodes.csv": ("id,parent,name\n1,,a\n2,1,b\n3,1,c\n", Taxonomy.read),
    "ranks.csv": ("order,family,genus\na,b,c\na,b,d\na,e,f\n", Taxonomy.read),
    "paths.txt": ("a > b > c\na > d\n", Taxonomy.read),
    "tree.json": ('{"a": {"b": ["c", "d"], "e": null}}', Taxonomy.read),
    "tree.nwk": ("((c:1,'d')b,e)a;", Taxonomy.read),
    "senses.csv": ("name,synset\ncrane,crane.n.05\nowl,\n", read_senses),
    "traits.csv": (
        "class,fur,legs\nx,1,4\ny,0,2\n",
        partial(attributes_of, classes=np.array(["x"])),
    ),
    "specs.toml": ('[[features]]\nfamily = "HoC"\ntilings = [[1, 2], "3x1"]\n', read_specs),
}


@pytest.mark.parametrize("name", TEXTS)
def test_mangled_text_raises_nothing_but_a_clear_error(write, name):
    text, read = TEXTS[name]
    path = Path(write(name, text))
    read_mangled(path, partial(read, path), 40)
