import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from taxokern.datasets import read_dataset

PERSON = "<object><part><name>head</name></part><name>person</name></object>"
HARD_DOG = "<object><name> dog </name><difficult>1</difficult></object>"
DOG = HARD_DOG.replace("1", "0")
COCO = {
    "images": [{"id": 7, "file_name": "b.jpg"}, {"id": 3, "file_name": "a.jpg"}],
    "categories": [{"id": 18, "name": "dog"}, {"id": 1, "name": "007"}],
    "annotations": [{"image_id": 7, "category_id": 18, "segmentation": [[1.5, 2]]}] * 2,
}


@pytest.fixture
def voc(touch, write):
    objects = {"a": PERSON + HARD_DOG, "b": DOG + HARD_DOG, "c": HARD_DOG + DOG, "d": ""}
    for name, xml in objects.items():
        touch(f"voc/JPEGImages/{name}.jpg")
        write(f"voc/Annotations/{name}.xml", f"<annotation>{xml}</annotation>")
    touch("voc/Annotations/._a.xml")


@pytest.mark.parametrize(
    ("source", "labels"),
    [("voc", None), ("voc", "voc/Annotations"), ("voc/JPEGImages", "voc")],
)
def test_voc_xml_has_difficult_as_unknown_and_no_parts(voc, source, labels):
    y = read_dataset(source, labels=labels).y
    assert list(y) == ["dog", "person"]
    assert_array_equal(y, [[np.nan, 1], [1, 0], [1, 0], [0, 0]])


@pytest.mark.parametrize(
    ("folder", "image", "definition"),
    [
        ("VOC2007", "000005", "11-point"),
        ("VOC2009", "2009_000001", "11-point"),
        ("VOCdevkit/VOC2010", "2008_000002", "envelope"),
        ("pascal_voc_2012", "a", "envelope"),
        ("renamed", "2011_003271", "envelope"),
        ("birds", "a", "11-point"),
    ],
)
def test_voc_has_the_average_precision_of_its_year(touch, write, folder, image, definition):
    touch(f"{folder}/JPEGImages/{image}.jpg")
    write(f"{folder}/Annotations/{image}.xml", f"<annotation>{DOG}</annotation>")
    assert read_dataset(folder).ap_definition == definition


def test_every_voc_set_has_all_classes_and_only_annotated_images(voc, touch, write):
    touch("voc/JPEGImages/e.jpg")
    write("voc/ImageSets/Main/val.txt", "d\ne\nb\n")
    with pytest.warns(UserWarning, match="1 images without an XML file"):
        data = read_dataset("voc", split="val")
    assert data.y.to_dict("list") == {"dog": [0, 1], "person": [0, 0]}
    with pytest.raises(ValueError, match="Choose one of 'val'"):
        read_dataset("voc")


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>', "entities such as &e;"),
        ('<!DOCTYPE a SYSTEM "a.dtd"><annotation>&e;</annotation>', "undefined entity &e;"),
        ("<annotation>" * 100_000, "nested more than 100 deep"),
        ("<annotation>\n<object>", "line 2: no element found"),
        ('<?xml version="1.0" encoding="nope"?><annotation/>', "unknown encoding"),
        ("<annotations/>", "not with VOC's <annotation>"),
        ("<annotation><object/></annotation>", "object 1: give it a <name>"),
        (f"<annotation>{DOG.replace('0', '2')}</annotation>", "0 or 1 as its <difficult>"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_xml(voc, write, xml, message):
    write("voc/Annotations/d.xml", xml)
    with pytest.raises(ValueError, match=rf"d\.xml.*{message}"):
        read_dataset("voc")


def test_coco_goes_by_ids_and_keeps_images_without_objects(touch, write):
    touch("d/a.jpg", "d/b.jpg")
    y = read_dataset("d", labels=write("i.json", json.dumps(COCO))).y
    assert y.to_dict("list") == {"007": [0, 0], "dog": [0, 1]}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("[" * 200_000, "nested too deeply"),
        ('{\n"images": ', "line 2 is not valid JSON"),
        ("[]", "no list of 'images'"),
        ({"categories": None}, "no list of 'categories'"),
        ({"annotations": [{"image_id": 7, "caption": "A dog"}]}, "entry 1 of 'annotations'"),
        ({"annotations": [{"image_id": 7, "category_id": 2}]}, "the category 2"),
        ({"annotations": [{"image_id": 8, "category_id": 1}]}, "the image 8"),
        ({"images": [{"id": 7, "file_name": name} for name in "ab"]}, "share the id 7"),
        ({"images": [{"id": 7, "file_name": "x.jpg"}]}, "describes 'x.jpg', but none"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_coco(touch, write, document, message):
    touch("d/a.jpg", "d/b.jpg")
    text = document if isinstance(document, str) else json.dumps(COCO | document)
    with pytest.raises(ValueError, match=message):
        read_dataset("d", labels=write("i.json", text))


def test_annotations_are_not_the_data(write):
    with pytest.raises(ValueError, match="go after --labels"):
        read_dataset(write("i.json", json.dumps(COCO)))


@pytest.mark.parametrize(
    "concepts",
    [
        "number\tname\r\n0\tlabel\r\n1\tStill Life\r\n2\tid",
        "number\tname\tnote\n2\tid\tx\n0\tlabel\tx\n1\tStill Life\tx\n",
        "1 label\n2 Still Life\n3 id\n",
        "label\nStill Life\nid\n",
    ],
)
def test_imageclef_labels_images_and_features(touch, write, concepts):
    touch("d/a.jpg", "d/b.jpg")
    write("gt/concepts_2011.txt", concepts)
    labels = write("gt/train.txt", "b.jpg 0 1 1\r\na.jpg 1 0 1\r\n")
    for source in "d", write("f.csv", "id,size\na,1.5\nb,2.5\n"):
        y = read_dataset(source, labels=labels).y
        assert y.to_dict("list") == {"label": [1, 0], "Still Life": [0, 1], "id": [1, 1]}


@pytest.mark.parametrize(
    ("name", "concepts", "message"),
    [
        ("notes.txt", "x\ny\n", "list of its 2 concepts beside it.*there is none"),
        ("concepts.txt", "x\ny\nz\n", r"concepts\.txt names 3"),
        ("concepts.txt", "0 x\n2 y\n", "skips or repeats"),
        ("concepts.txt", "x\nx\n", "a concept twice"),
        ("concepts.txt", "x\ny\n", "line 2: expected an image's name"),
    ],
)
def test_bad_imageclef(touch, write, name, concepts, message):
    touch("d/a.jpg")
    write(name, concepts)
    with pytest.raises(ValueError, match=message):
        read_dataset("d", labels=write("train.txt", "a.jpg 0 1\nb.jpg 1\n"))
