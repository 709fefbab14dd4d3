"""DINOv2 and SigLIP as ONNX graphs, made from their publishers' safetensors files.

An image graph takes "pixels", (height, width, 3) of uint8. It gives "patches", (1, n, width), and
one (1, 1, width) output for each pooling that needs more than those.
"""

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from onnx import ModelProto, TensorProto, helper
from safetensors import safe_open

from taxokern.features._backbones.transformer import Affine, Graph, Layer, Norm, rotated

_EARLIER_LAYERS = 3


class _Weights:
    """Reads the tensors whose names begin with `prefix`, in the forms that `Graph` takes."""

    def __init__(self, path: Path, prefix: str = "") -> None:
        self.file, self.prefix = safe_open(path, "numpy"), prefix

    def __getitem__(self, name: str) -> np.ndarray:
        return self.file.get_tensor(self.prefix + name)

    def norm(self, name: str) -> Norm:
        return Norm(self[f"{name}.weight"], self[f"{name}.bias"])

    def affine(self, *names: str, times: Any = 1) -> Affine:
        """Return the linear layers `names` side by side."""
        matrices, biases = zip(*map(self.norm, names), strict=True)
        return Affine(np.vstack(matrices).T * times, np.concatenate(biases) * times)

    def layers(self, stem: str) -> list[str]:
        """Return the prefix of each layer, in order."""
        start = f"{self.prefix}{stem}."
        names = [name.removeprefix(start) for name in self.file.keys() if name.startswith(start)]  # noqa: SIM118
        return [f"{stem}.{n}." for n in range(len({name.partition(".")[0] for name in names}))]


def dinov2(path: Path, preprocessing: dict[str, Any], *, int8: bool) -> ModelProto:
    """Return the graph of DINOv2 (Oquab et al., 2023)."""
    weights = _Weights(path)
    layers = [
        Layer(
            weights.affine(
                *(f"{at}attention.attention.{part}" for part in ("query", "key", "value"))
            ).after(weights.norm(f"{at}norm1")),
            weights.affine(
                f"{at}attention.output.dense", times=weights[f"{at}layer_scale1.lambda1"]
            ),
            weights.affine(f"{at}mlp.fc1").after(weights.norm(f"{at}norm2")),
            weights.affine(f"{at}mlp.fc2", times=weights[f"{at}layer_scale2.lambda1"]),
        )
        for at in weights.layers("encoder.layer")
    ]
    filters = weights.norm("embeddings.patch_embeddings.projection")
    (positions,), width = weights["embeddings.position_embeddings"], len(filters.bias)
    graph, side = Graph(width, "Gelu", int8=int8), preprocessing["width"] // filters.gain.shape[-1]
    patches = _embedded(graph, filters, _resized(positions[1:], side), preprocessing)
    first = rotated(weights["embeddings.cls_token"] + positions[0])
    states = graph.encoder(graph.apply("Concat", first, patches, axis=1), layers)

    final = _identity(width).after(weights.norm("layernorm"))
    *earlier, last = (graph.apply("Gather", x, [0], axis=1) for x in states[-_EARLIER_LAYERS - 1 :])
    outputs = {
        "class": last,
        "patches": graph.apply("Slice", states[-1], [1], [1 + side**2], [1]),
        "earlier": graph.apply("Mean", *earlier),
    }
    outputs = {name: graph.read(x, final) for name, x in outputs.items()}
    return graph.finished(_pixels(preprocessing), outputs)


def siglip(path: Path, preprocessing: dict[str, Any], *, int8: bool) -> ModelProto:
    """Return the graph of SigLIP's image tower (Zhai et al., 2023)."""
    weights = _Weights(path, "vision_model.")
    positions = weights["embeddings.position_embedding.weight"]
    graph = Graph(width := positions.shape[1], "FastGelu", int8=int8)
    patches = _embedded(graph, weights.norm("embeddings.patch_embedding"), positions, preprocessing)
    *_, earlier, last = graph.encoder(patches, _siglip_layers(weights))

    # The head is one learned query that attends to all patches.
    final = weights.norm("post_layernorm")
    parts = (np.split(weights[f"head.attention.in_proj_{x}"], 3) for x in ("weight", "bias"))
    query, *others = (Affine(matrix.T, bias) for matrix, bias in zip(*parts, strict=True))
    probe = weights["head.probe"] @ query.matrix + query.bias
    attended = graph.attention(probe, *(graph.read(last, part.after(final)) for part in others))
    pooled = graph.linear(attended, weights.affine("head.attention.out_proj"), exact=True)
    x = graph.apply("LayerNormalization", pooled, *weights.norm("head.layernorm"), epsilon=1e-6)
    head = weights.affine("head.mlp.fc1"), weights.affine("head.mlp.fc2")
    outputs = {
        "pooled": graph.apply("Add", pooled, graph.perceptron(x, *head, exact=True)),
        "patches": graph.read(last, _identity(width).after(final)),
        "earlier": graph.read(graph.apply("ReduceMean", earlier, axes=[1]), _identity(width)),
    }
    return graph.finished(_pixels(preprocessing), outputs)


def siglip_text(path: Path) -> ModelProto:
    """Return the graph of SigLIP's text tower, from "tokens", (n, length), to "pooled"."""
    weights = _Weights(path, "text_model.")
    positions = weights["embeddings.position_embedding.weight"]
    graph = Graph(positions.shape[1], "FastGelu", int8=False)
    words = graph.apply("Gather", rotated(weights["embeddings.token_embedding.weight"]), "tokens")
    last = graph.encoder(graph.apply("Add", words, rotated(positions)), _siglip_layers(weights))[-1]
    head = weights.affine("head").after(weights.norm("final_layer_norm"))
    tokens = helper.make_tensor_value_info("tokens", TensorProto.INT64, ["n", len(positions)])
    pooled = graph.read(graph.apply("Gather", last, -1, axis=1), head)
    return graph.finished(tokens, {"pooled": pooled})


def _siglip_layers(weights: _Weights) -> list[Layer]:
    return [
        Layer(
            weights.affine(*(f"{at}self_attn.{part}_proj" for part in "qkv")).after(
                weights.norm(f"{at}layer_norm1")
            ),
            weights.affine(f"{at}self_attn.out_proj"),
            weights.affine(f"{at}mlp.fc1").after(weights.norm(f"{at}layer_norm2")),
            weights.affine(f"{at}mlp.fc2"),
        )
        for at in weights.layers("encoder.layers")
    ]


def _embedded(
    graph: Graph, filters: Norm, positions: np.ndarray, preprocessing: dict[str, Any]
) -> str:
    """Return the rotated tokens of the patches of "pixels", (1, n, width)."""
    kernels, bias = filters
    size, side = kernels.shape[-1], math.isqrt(len(positions))
    scale, mean, std = (np.float32(preprocessing[key]) for key in ("scale", "mean", "std"))
    kernels = kernels.transpose(0, 2, 3, 1) / std
    offsets = positions + bias - (kernels * mean).sum(axis=(1, 2, 3))
    x = graph.apply("Reshape", "pixels", [side, size, side, 3 * size])
    x = graph.apply("Reshape", graph.apply("Transpose", x, perm=[0, 2, 1, 3]), [1, side**2, -1])
    affine = Affine(rotated(scale * kernels.reshape(len(bias), -1).T), rotated(offsets))
    return graph.linear(graph.apply("Cast", x, to=TensorProto.FLOAT), affine, exact=True)


def _resized(positions: np.ndarray, side: int) -> np.ndarray:
    """Interpolate a square grid of positions. OpenCV's cubic filter is the same as torch's."""
    old = math.isqrt(len(positions))
    mixing = cv2.resize(np.eye(old), (old, side), interpolation=cv2.INTER_CUBIC)
    return np.kron(mixing, mixing) @ positions


def _identity(width: int) -> Affine:
    return Affine(np.eye(width, dtype=np.float32), np.zeros(width, np.float32))


def _pixels(preprocessing: dict[str, Any]) -> Any:
    shape = preprocessing["height"], preprocessing["width"], 3
    return helper.make_tensor_value_info("pixels", TensorProto.UINT8, shape)
