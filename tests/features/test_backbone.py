import copy
import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from taxokern import load
from taxokern import save as store
from taxokern.exceptions import FallbackWarning
from taxokern.features import FeatureSpec, ImageFeatures
from taxokern.features._backbones.extractor import Backbone
from taxokern.features._backbones.hub import download_weights
from taxokern.features._backbones.model_files import current_revision, read_preprocessing
from taxokern.features._images import UnreadableImageError
from taxokern.features._protocol import FitOptions

pytestmark = pytest.mark.slow

DINOV2 = "facebook/dinov2-small"
IMAGES = list(np.random.default_rng(0).integers(256, size=(6, 32, 32, 3), dtype=np.uint8))
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]
PREPROCESSOR = {"size": 32, "image_mean": MEAN, "image_std": STD}
TOKENS = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 4,
}
STAGES = {"embedding_size": 8, "hidden_sizes": [8, 12], "depths": [1, 1]}
WINDOWS = {
    "image_size": 32,
    "embed_dim": 8,
    "depths": [1, 1],
    "num_heads": [1, 2],
    "window_size": 2,
}


@pytest.fixture(scope="module")
def transformers(torch):
    return from_the_extra("transformers")


@pytest.fixture(scope="module")
def torch():
    return from_the_extra("torch")


def from_the_extra(package):
    return import_module(package) if os.environ.get("CI") else pytest.importorskip(package)


@pytest.fixture
def save(transformers, torch, tmp_path):
    """Writes a tiny random model to `tmp_path / "tiny"`, and returns the model."""

    def write(architecture="ViTForImageClassification", settings=TOKENS, seed=0):
        torch.manual_seed(seed)
        model_class = getattr(transformers, architecture)
        model = model_class(model_class.config_class(**settings)).eval()
        model.save_pretrained(tmp_path / "tiny")
        (tmp_path / "tiny" / "preprocessor_config.json").write_text(json.dumps(PREPROCESSOR))
        return model

    return write


@pytest.fixture
def folder(save, tmp_path):
    save()
    return tmp_path / "tiny"


def fitted(name, device="cpu"):
    backbone = Backbone(str(name))
    backbone.fit([], None, FitOptions(device=device))
    return backbone


def extract(backbone, images=IMAGES, n_jobs=1):
    return list(backbone.extract(images, np.arange(len(images)), n_jobs=n_jobs, device="cpu"))


def run(torch, model):
    pixels = torch.tensor((np.stack(IMAGES) / 255 - MEAN) / STD).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        return model(pixel_values=pixels, output_hidden_states=True)


def assert_views(backbone, expected):
    X = backbone.views(extract(backbone))
    for pooling, values in expected.items():
        assert_allclose(X[f"tiny-{pooling}"], values.detach(), rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("architecture", "settings", "first_patch"),
    [
        ("ViTForImageClassification", TOKENS, 1),
        ("Dinov2WithRegistersModel", {**TOKENS, "num_register_tokens": 3}, 4),
    ],
)
def test_class_token_models(save, torch, tmp_path, capfd, architecture, settings, first_patch):
    model = save(architecture, settings).base_model
    capfd.readouterr()
    backbone = fitted(tmp_path / "tiny")
    assert capfd.readouterr() == ("", "")
    output = run(torch, model)
    patches = output.last_hidden_state[:, first_patch:]
    expected = {
        "class": output.last_hidden_state[:, 0],
        "mean": patches.mean(1),
        "max": patches.amax(1),
        "regions": patches.reshape(6, 4, 2, 4, 2, 16).mean((2, 4)).amax((1, 2)),
        "earlier": sum(model.layernorm(layer[:, 0]) for layer in output.hidden_states[1:4]) / 3,
    }
    assert_views(backbone, expected)


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [("ResNetForImageClassification", STAGES), ("SwinModel", WINDOWS)],
)
def test_models_without_a_class_token(save, torch, tmp_path, architecture, settings):
    output = run(torch, save(architecture, settings).base_model)
    backbone = fitted(tmp_path / "tiny")
    assert list(backbone.widths) == ["mean", "max", "regions", "earlier"]
    assert_views(backbone, {"mean": output.pooler_output.flatten(1)})


def test_dinov3s_convnext(save, torch, tmp_path):
    output = run(torch, save("DINOv3ConvNextModel", {"hidden_sizes": [4, 6], "depths": [1, 1]}))
    expected = {
        "class": output.pooler_output,
        "mean": output.last_hidden_state[:, 1:].mean(1),
        "earlier": output.hidden_states[-2].mean((2, 3)),
    }
    assert_views(fitted(tmp_path / "tiny"), expected)


@pytest.mark.parametrize(
    ("family", "stated"),
    [
        ("EfficientNet", {}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5, "image_std": STD}),
        ("EfficientNet", {"do_normalize": False}),
        ("EfficientNet", {"include_top": False}),
        ("MobileViT", {"crop_size": 32, "do_flip_channels": True}),  # as Apple published it
        ("MobileViT", {"crop_size": 32, "image_mean": MEAN, "image_std": STD}),
        ("CLIP", {"crop_size": 32}),
        ("ViT", {}),
    ],
)
@pytest.mark.filterwarnings("error::taxokern.exceptions.FallbackWarning")
def test_pixels_are_those_of_the_models_processor(transformers, tmp_path, family, stated):
    from taxokern.features._backbones.torch_network import pixel_values

    getattr(transformers, f"{family}Config")().save_pretrained(tmp_path)
    stated = {"feature_extractor_type": f"{family}FeatureExtractor", "size": 32, **stated}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(stated))
    processor = getattr(transformers, f"{family}ImageProcessorPil").from_pretrained(tmp_path)
    preprocessing = read_preprocessing(str(tmp_path), "", True)
    expected = processor(IMAGES, return_tensors="pt")["pixel_values"]
    assert_allclose(pixel_values(IMAGES, preprocessing), expected, atol=1e-4)
    assert preprocessing["resample"] == processor.resample


def test_colours_that_cannot_be_known_give_a_notice(save, tmp_path):
    save("DINOv3ConvNextModel", {"hidden_sizes": [4, 6], "depths": [1, 1]})
    (tmp_path / "tiny" / "preprocessor_config.json").write_text('{"size": 32}')
    with pytest.warns(FallbackWarning, match="colours may not be scaled"):
        fitted(tmp_path / "tiny")


def test_a_processor_with_unknown_steps_gives_a_notice(folder, transformers, monkeypatch):
    monkeypatch.setattr(transformers.ViTImageProcessorPil, "normalize", lambda _, x, *a, **k: -x)
    with pytest.warns(FallbackWarning, match="colours may not be scaled"):
        fitted(folder)


def test_a_stored_model_keeps_the_preprocessing_that_it_recorded(folder, tmp_path):
    features = ImageFeatures(folder, cache=False).fit(IMAGES)
    today = features.transform(IMAGES)["tiny-mean"]
    features.extractors_[0].preprocessing |= {"mean": 0.0, "std": 1.0}
    recorded = features.transform(IMAGES)["tiny-mean"]
    store(features, tmp_path / "features.tk")
    assert_array_equal(load(tmp_path / "features.tk").transform(IMAGES)["tiny-mean"], recorded)
    assert not np.allclose(recorded, today)


@pytest.mark.parametrize("head", ["Model", "ForImageClassification"])
@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_saved_image_and_text_models(save, transformers, torch, tmp_path, family, head):
    text = {"hidden_size": 16, "intermediate_size": 4, "num_hidden_layers": 1, "vocab_size": 8}
    towers = {"vision_config": TOKENS, "text_config": {**text, "num_attention_heads": 2}}
    model, folder = save(family + head, towers), tmp_path / "tiny"
    (folder / "preprocessor_config.json").unlink()
    sizes = {"crop_size": 32} if family == "CLIP" else {}
    images = getattr(transformers, f"{family}ImageProcessorPil")(**PREPROCESSOR, **sizes)
    processor = getattr(transformers, f"{family}Processor")(images, transformers.CLIPTokenizer())
    processor.save_pretrained(folder)
    assert not (folder / "preprocessor_config.json").exists()
    with torch.no_grad():
        output = model.vision_model(processor(images=IMAGES, return_tensors="pt")["pixel_values"])
    backbone = fitted(folder)
    assert_views(backbone, {"mean": output.last_hidden_state[:, -64:].mean(1)})
    assert "pooled" not in backbone.widths
    if family == "Siglip":  # The short name has this view, on a GPU too.
        backbone.widths["pooled"] = 16
        assert_views(backbone, {"pooled": output.pooler_output})


def test_a_timm_model_is_called_one(transformers, tmp_path):
    config = {"architecture": "resnet18", "pretrained_cfg": {"input_size": [3, 224, 224]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="a model of the timm library"):
        fitted(tmp_path)


def test_the_hub_is_not_asked_to_convert_bin_weights(save, torch, tmp_path, monkeypatch):
    from taxokern.features._backbones.torch_network import load_network

    model, commit, asked = save(), "1" * 40, []
    repository = tmp_path / "models--some--model"
    snapshot = shutil.copytree(tmp_path / "tiny", repository / "snapshots" / commit)
    (snapshot / "model.safetensors").unlink()
    torch.save(model.state_dict(), snapshot / "pytorch_model.bin")
    (absent := repository / ".no_exist" / commit).mkdir(parents=True)
    for file in ("model.safetensors", "model.safetensors.index.json", "adapter_config.json"):
        (absent / file).touch()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("transformers.modeling_utils.has_file", lambda *a, **k: False)
    monkeypatch.setattr(
        "transformers.modeling_utils.auto_conversion", lambda *a, **k: asked.append(a)
    )
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    network = load_network("some/model", commit, "cpu")
    for thread in threading.enumerate():
        if "conversion" in thread.name:
            thread.join()
    assert asked == []
    assert "DISABLE_SAFETENSORS_CONVERSION" not in os.environ
    assert torch.equal(network.model.embeddings.cls_token, model.vit.embeddings.cls_token)


def test_weights_in_the_cache_serve_offline_in_either_format(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(OSError, match=r"Cannot get the model\.safetensors of some/model"):
        download_weights("some/model", "1" * 40)
    (snapshot := tmp_path / "models--some--model" / "snapshots" / ("1" * 40)).mkdir(parents=True)
    (snapshot / "pytorch_model.bin").touch()
    download_weights("some/model", "1" * 40)


@pytest.mark.parametrize("shard_size", ["1GB", "10KB"])
def test_a_worker_needs_no_folder(save, tmp_path, monkeypatch, shard_size):
    model, folder = save(), tmp_path / "tiny"
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder, max_shard_size=shard_size)
    backbone = fitted(folder)
    expected = backbone.network("cpu").embed(IMAGES, backbone.preprocessing)

    monkeypatch.setattr("taxokern.features._backbones.extractor.on_cluster", lambda: True)
    monkeypatch.setattr("taxokern.features._backbones.parcel._networks", {})
    sent = pickle.dumps(backbone._loader("cpu"))
    shutil.rmtree(folder)
    network = pickle.loads(sent)()
    np.testing.assert_equal(network.embed(IMAGES, backbone.preprocessing), expected)
    assert pickle.loads(sent)() is network


def test_a_row_depends_on_neither_batch_nor_threads(folder, torch):
    threads = torch.get_num_threads()
    backbone = fitted(folder)
    together = extract(backbone, n_jobs=2)
    for image, record in zip(IMAGES, together, strict=True):
        for pooling, values in extract(copy.deepcopy(backbone), [image])[0].items():
            assert_allclose(record[pooling], values, rtol=2e-3, atol=1e-4)
    assert torch.get_num_threads() == threads


def test_awkward_sizes_are_finite(folder):
    backbone = fitted(folder)
    images = [np.ones((1, 1)), np.ones((8, 8)), np.ones((3, 4000)), np.zeros((50, 50, 3))]
    X = backbone.views(extract(backbone, images))
    assert all(np.isfinite(block).all() for block in X.blocks.values())


def test_unreadable_images_keep_their_rows(folder, tmp_path):
    path = tmp_path / "cut.jpg"
    Image.fromarray(IMAGES[0]).save(path)
    path.write_bytes(path.read_bytes()[:-200])
    backbone = fitted(folder)
    error, record = extract(backbone, [path, IMAGES[1]])
    assert isinstance(error, UnreadableImageError)
    assert (error.row, "cut.jpg" in str(error)) == (0, True)
    X = backbone.views([None, record])
    assert_array_equal(X["tiny-class"], [np.zeros(16), extract(backbone, IMAGES[1:2])[0]["class"]])
    assert backbone.views([None]).shape == (1, 80)


def test_a_folder_that_changed_or_went(folder, save):
    backbone = fitted(folder)
    save(seed=1)
    with pytest.raises(ValueError, match="has changed since fitting"):
        extract(backbone)
    refitted = fitted(folder)
    assert refitted.fingerprint() != backbone.fingerprint()
    shutil.rmtree(folder)
    with pytest.raises(OSError, match="is gone"):
        extract(refitted)
    assert extract(refitted, []) == []


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("preprocessor_config.json", None, "no preprocessor_config.json"),
        ("preprocessor_config.json", "{", "no preprocessor_config.json .* that can be read"),
        ("preprocessor_config.json", '{"size": {"longest_edge": 9}}', "gives no image size"),
        ("config.json", None, "no config.json"),
        ("preprocessor_config.json", '{"size": 48}', "does not work as a backbone"),
        ("model.safetensors", None, "Cannot load the backbone"),
        ("model.safetensors", "cut short", "Cannot load the backbone"),
        ("config.json", json.dumps({**TOKENS, "model_type": "dinov2"}), "lacks .* weights"),
    ],
)
def test_broken_folders(folder, file, text, message):
    (folder / file).unlink()
    if text:
        (folder / file).write_text(text)
    with pytest.raises((OSError, ValueError), match=message):
        fitted(folder)


def test_a_folders_code_is_not_run(folder):
    (folder / "own.py").write_text("raise SystemExit('ran')")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(ValueError, match="custom code"):
        fitted(folder)


def test_random_masking_is_refused(save, tmp_path):
    save("ViTMAEModel")
    with pytest.raises(ValueError, match="hides random patches"):
        fitted(tmp_path / "tiny")


@pytest.mark.parametrize(
    ("device", "message"), [("gpu", "device must be"), ("cuda:99", "finds no device 'cuda:99'")]
)
def test_missing_devices(folder, device, message):
    with pytest.raises(ValueError, match=message):
        fitted(folder, device)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match=r'pip install "\.\[deep\]"'):
        fitted(DINOV2)


def test_torch_is_imported_only_when_needed():
    code = "import sys, taxokern.features._backbones.extractor; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_renaming_weights_changes_a_folders_revision(tmp_path):
    for name in ("config.json", "preprocessor_config.json", "model.safetensors", "new.safetensors"):
        (tmp_path / name).write_text(name)
    before = current_revision(str(tmp_path), True)
    (tmp_path / "model.safetensors").rename(tmp_path / "backup.safetensors")
    (tmp_path / "new.safetensors").rename(tmp_path / "model.safetensors")
    assert current_revision(str(tmp_path), True) != before


def test_a_folder_never_passes_for_the_hubs_model(tmp_path, monkeypatch):
    from_the_extra("huggingface_hub")
    monkeypatch.chdir(tmp_path)
    (tmp_path / DINOV2).mkdir(parents=True)
    with pytest.raises(ValueError, match=f"hides the model {DINOV2}"):
        current_revision(DINOV2, False)


def test_a_combined_set_takes_embeddings_from_the_cache(folder, monkeypatch):
    alone = ImageFeatures(folder).fit_transform(IMAGES)
    monkeypatch.delattr(Backbone, "extract")
    X = ImageFeatures([FeatureSpec("HoC", tilings="1x1"), folder]).fit_transform(IMAGES[::-1])
    assert X.names == ["hoc-grey-1x1", *alone.names]
    for name in alone.names:
        assert_array_equal(X[name], alone[name][::-1])


def test_deep_pixels_are_read_with_the_range_of_the_model(folder):
    twins = ImageFeatures(folder).fit_transform(IMAGES)
    deep = [image.astype(np.uint16) * 4 for image in IMAGES]
    for white, is_same in (1020, True), (4095, False):  # The cache must not mix them up.
        views = ImageFeatures(folder, pixel_range=white).fit_transform(deep)
        assert np.array_equal(views["tiny-mean"], twins["tiny-mean"]) == is_same
