"""What a backbone takes from the memory budget. The factors were measured with DINOv2."""

import os

from taxokern._cluster import on_cluster
from taxokern._memory import require_memory, reserve_memory
from taxokern._threads import thread_count
from taxokern.features._backbones.onnx_network import GraphFile

_ONNX_RUNTIME, _TORCH = 60 * 10**6, 400 * 10**6
# Multiples of the float32 weights: in use, and while the graph is first built.
_COPIES = {"int8": (1.3, 3), "float32": (3.2, 6.5), "text": (3.2, 6.5)}
_TEXT_WEIGHTS = 440 * 10**6
_PER_THREAD = 0.2  # of the weights, for one image's activations
_REMEDY = "use a smaller backbone or fewer threads"


def graph_memory(graph: GraphFile, n_jobs: int | None) -> float:
    """Check that a graph can be built and run within the budget. Return its bytes in use."""
    # Twelve layers, each with attention and a perceptron of four times the width.
    weights = _TEXT_WEIGHTS if graph.precision == "text" else 12 * 12 * 4 * graph.model.width**2
    in_use, to_build = _COPIES[graph.precision]
    in_use += _PER_THREAD * thread_count(n_jobs)
    peak = in_use if os.access(graph.path, os.R_OK) else max(in_use, to_build)
    require_memory(_ONNX_RUNTIME + peak * weights, f"The backbone {graph.model.name}", _REMEDY)
    return _ONNX_RUNTIME + in_use * weights


def reserve_for_torch(name: str) -> None:
    """Take the library from the budget, before it is imported."""
    require_memory(_TORCH, f"Running {name} on torch", "use a backbone that has a short name")
    reserve_memory(_TORCH)


def reserve_for_weights(name: str, size: int, n_jobs: int | None, device: str) -> None:
    """Take a network on torch from the budget, by the `size` of its files."""
    if on_cluster():  # The files are only passed on.
        needed = 2.0 * size
    else:  # Half precision is widened, and on the CPU each thread runs a batch.
        needed = size * (2 + (device == "cpu") * 4 * _PER_THREAD * thread_count(n_jobs))
    require_memory(needed, f"The backbone {name}", _REMEDY)
    reserve_memory(needed)
