import os
import subprocess
import sys
from importlib import import_module

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import load_sample_images

from taxokern import ImageFeatures, InputError, load, save
from taxokern.features._backbones import onnx_network
from taxokern.features._backbones.catalogue import NAMED
from taxokern.features._backbones.model_files import read_preprocessing
from taxokern.features._backbones.text import embed_texts

pytestmark = pytest.mark.slow

PHOTOS = [
    np.asarray(Image.fromarray(photo).resize((224, 224))) for photo in load_sample_images().images
]


@pytest.fixture(scope="module", autouse=True)
def _models_and_one_cache(tmp_path_factory):
    """These tests download models, so outside CI they run only where `make deep` was run."""
    (import_module if os.environ.get("CI") else pytest.importorskip)("transformers")
    folder = tmp_path_factory.mktemp("networks") / "taxokern-networks"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnx_network, "networks_folder", lambda: folder)
        yield


def extract(name, photos=PHOTOS, **options):
    return ImageFeatures(name, cache=False, **options).fit_transform(photos)


def cosines(a, b):
    return np.vecdot(a, b) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


@pytest.mark.parametrize("name", NAMED)
def test_every_view_agrees_with_transformers(name):
    from taxokern.features._backbones.torch_network import load_network

    model = NAMED[name]
    assert model.preprocessing == read_preprocessing(model.name, model.revision, False)
    network = load_network.__wrapped__(model.name, model.revision, "cpu", "pooled" in model.widths)
    (expected,) = network.embed(PHOTOS[:1], model.preprocessing)
    assert list(expected) == list(model.widths)
    exact, quick = (extract(name, PHOTOS[:1], precision=p) for p in ("float32", "int8"))
    assert exact.names == [f"{name}-{pooling}" for pooling in model.widths]
    for pooling, values in expected.items():
        view, values = f"{name}-{pooling}", values[None].astype(float)
        assert cosines(exact[view], values) > 0.99999
        assert_allclose(exact[view], values, atol=0.02, rtol=2e-3)
        assert cosines(quick[view], values) > 0.98


def test_texts_agree_with_transformers_and_name_the_photos():
    import transformers

    model, texts = NAMED["siglip"], ["A Chinese temple, by a lake!", "an orange  flower (Dahlia)"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.name, revision=model.revision)
    tokens = tokenizer(texts, padding="max_length", return_tensors="pt")["input_ids"]
    peer = transformers.SiglipTextModel.from_pretrained(model.name, revision=model.revision)
    found = embed_texts(texts)
    assert cosines(found, peer(tokens).pooler_output.detach().numpy()).min() > 0.99999
    assert (extract("siglip")["siglip-pooled"] @ found.T).argmax(axis=1).tolist() == [0, 1]


def test_a_photos_features_depend_on_neither_its_batch_nor_the_threads():
    together, alone = extract("dinov2", n_jobs=2), extract("dinov2", PHOTOS[1:], n_jobs=1)
    for name in together.names:
        assert_array_equal(together[name][1:], alone[name])


def test_no_sum_of_two_products_can_saturate_sixteen_bits():
    (backbone,) = ImageFeatures("dinov2").fit(PHOTOS).extractors_
    graph = onnx.load_from_string(backbone._graph("cpu").build()).graph
    weights = [t for t in graph.initializer if t.data_type == onnx.TensorProto.INT8]
    assert len(weights) == 6 * 12
    largest = max(np.abs(onnx.numpy_helper.to_array(t).astype(int)).max() for t in weights)
    assert 2 * 255 * largest < 2**15


def test_the_model_and_the_cache_record_the_precision(tmp_path):
    quick, exact = (ImageFeatures("dinov2", precision=p).fit(PHOTOS) for p in ("auto", "float32"))
    assert quick.fingerprint_ != exact.fingerprint_
    first, second = (features.transform(PHOTOS)["dinov2-class"] for features in (quick, exact))
    assert not np.array_equal(first, second)
    save(quick, tmp_path / "features.tk")
    stored = load(tmp_path / "features.tk").set_params(cache=False)
    assert_array_equal(stored.transform(PHOTOS)["dinov2-class"], first)


def test_float32_keeps_the_fingerprint_of_the_first_release():
    assert (
        ImageFeatures("dinov2", precision="float32").fit(PHOTOS).fingerprint_ == "dfc51d58ac99e675"
    )


def test_a_damaged_graph_is_built_again():
    features = ImageFeatures("dinov2", cache=False).fit(PHOTOS)
    before, graph = features.transform(PHOTOS[:1]), features.extractors_[0]._graph("cpu")
    content = graph.build()
    graph.path.write_bytes(content[: len(content) // 2])
    onnx_network.open_session.cache_clear()
    assert_array_equal(features.transform(PHOTOS[:1])["dinov2-max"], before["dinov2-max"])
    assert graph.path.read_bytes() == content


def test_it_runs_without_torch_and_loads_nothing_for_cached_photos():
    code = """if True:
        import sys
        import numpy, taxokern
        X = taxokern.ImageFeatures("dinov2").fit_transform([numpy.eye(40)])
        print(X["dinov2-class"].any(), *sorted({"onnxruntime", "torch"} & {*sys.modules}))
    """
    outputs = [subprocess.check_output([sys.executable, "-c", code], text=True) for _ in range(2)]
    assert outputs == ["True onnxruntime\n", "True\n"]


def test_other_backbones_refuse_int8(tmp_path):
    with pytest.raises(InputError, match="only on the CPU"):
        ImageFeatures(tmp_path, precision="int8").fit(PHOTOS)
