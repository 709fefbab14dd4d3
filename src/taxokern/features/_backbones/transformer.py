"""A pre-norm transformer as an ONNX graph, in float32 or with 8-bit products.

Everything that is linear is folded into the matrices beforehand. The residual stream is centred, so
that a layer norm only divides. It is also rotated, which changes no output, but spreads a few huge
channels over all, so that 8 bits hold them (Ashkboos et al., 2024).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper
from scipy import fft

_HEAD_WIDTH, _EPSILON = 64, 1e-6
_NARROW, _LOWEST_GELU = 384, 0.17
# Without VNNI, x86 adds two products of bytes in 16 bits. 2 * 255 * 64 just fits.
LARGEST_WEIGHT = 64
_RUNTIME = "com.microsoft"


class Affine(NamedTuple):
    """The map ``x @ matrix + bias``."""

    matrix: np.ndarray
    bias: np.ndarray

    def after(self, norm: "Norm") -> "Affine":
        return Affine(norm.gain[:, None] * self.matrix, norm.bias @ self.matrix + self.bias)


class Norm(NamedTuple):
    """What a layer norm multiplies by and adds."""

    gain: np.ndarray
    bias: np.ndarray


@dataclass(frozen=True)
class Layer:
    """Attention and then a two-layer perceptron. Each reads the stream after a bare layer norm."""

    query_key_value: Affine
    attention_out: Affine
    hidden: Affine
    hidden_out: Affine


def rotated(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """Centre along `axis`, and apply a fixed orthogonal map that mixes all channels."""
    values = np.moveaxis(values, axis, -1)
    signs = np.where(np.sin(np.arange(values.shape[-1]) ** 2) > 0, 1, -1).astype(np.float32)
    mixed = fft.dct((values - values.mean(axis=-1, keepdims=True)) * signs, 4, norm="ortho")
    return np.moveaxis(mixed, -1, axis)


class Graph:
    """Collects operators. Each method returns the name of its result."""

    def __init__(self, width: int, activation: str, *, int8: bool) -> None:
        self.width, self.activation, self.int8 = width, activation, int8
        # In the wider models, a few tokens would drown the others under one scale.
        self.has_loud_tokens = width > _NARROW
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []

    def apply(self, operator: str, *inputs: Any, n_outputs: int = 1, **attributes: Any) -> Any:
        """Add an operator. An input is a name, or else a constant."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        outputs = [f"{operator}_{len(self.nodes)}_{n}" for n in range(n_outputs)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs if n_outputs > 1 else outputs[0]

    def linear(self, x: str, affine: Affine, *, exact: bool = False) -> str:
        """Apply `affine`. With 8 bits, x gets one scale, so a run must hold a single image."""
        matrix, bias = affine
        if exact or not self.int8:
            return self.apply("Add", self.apply("MatMul", x, matrix), bias)
        scales = np.maximum(np.abs(matrix).max(axis=0) / LARGEST_WEIGHT, 1e-30)
        integers = np.rint(matrix / scales).astype(np.int8)
        x, scale, zero = self.apply("DynamicQuantizeLinear", x, n_outputs=3)
        inputs = x, integers, scale, scales, zero, "", bias
        return self.apply("MatMulIntegerToFloat", *inputs, domain=_RUNTIME)

    def attention(self, query: Any, key: str, value: str) -> str:
        heads = self.width // _HEAD_WIDTH
        return self.apply("MultiHeadAttention", query, key, value, num_heads=heads, domain=_RUNTIME)

    def perceptron(self, x: str, hidden: Affine, out: Affine, *, exact: bool = False) -> str:
        inner = self.apply(self.activation, self.linear(x, hidden, exact=exact), domain=_RUNTIME)
        if exact or not (self.int8 and self.has_loud_tokens):
            return self.linear(inner, out, exact=exact)
        sizes = self.apply("Max", self.apply("ReduceMax", inner, axes=[-1]), _LOWEST_GELU)
        scaled = self.linear(self.apply("Div", inner, sizes), Affine(out.matrix, 0 * out.bias))
        return self.apply("Add", self.apply("Mul", scaled, sizes), out.bias)

    def encoder(self, stream: str, layers: list[Layer]) -> list[str]:
        """Run a `rotated` stream. Return it normalised, before each layer and after the last."""

        def norm(x: str) -> str:
            ones = np.ones(self.width, np.float32)
            return self.apply("SimplifiedLayerNormalization", x, ones, epsilon=_EPSILON)

        states = [norm(stream)]
        for layer in layers:
            matrix, bias = _reading(layer.query_key_value)
            parts = map(Affine, np.hsplit(matrix, 3), np.split(bias, 3))
            attended = self.attention(*(self.linear(states[-1], part) for part in parts))
            stream = self.apply("Add", stream, self.linear(attended, _writing(layer.attention_out)))
            change = self.perceptron(
                norm(stream), _reading(layer.hidden), _writing(layer.hidden_out)
            )
            stream = self.apply("Add", stream, change)
            states.append(norm(stream))
        return states

    def read(self, x: str, affine: Affine) -> str:
        """Apply `affine` in float32 to a normalised stream, as if it had never been rotated."""
        return self.linear(x, _reading(affine), exact=True)

    def finished(self, given: Any, outputs: dict[str, str]) -> ModelProto:
        """Return the model. `given` describes its input, and `outputs` names its results."""
        self.nodes += [helper.make_node("Identity", [x], [name]) for name, x in outputs.items()]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "transformer", [given], results, self.constants)
        operators = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)]
        return helper.make_model(graph, opset_imports=operators, ir_version=8)

    def _constant(self, values: Any) -> str:
        values = np.asarray(values)
        values = values.astype(np.float32) if values.dtype.kind == "f" else values
        self.constants.append(numpy_helper.from_array(values, f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def _reading(affine: Affine) -> Affine:
    return Affine(rotated(affine.matrix, axis=0), affine.bias)


def _writing(affine: Affine) -> Affine:
    return Affine(*map(rotated, affine))
