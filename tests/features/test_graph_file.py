"""Keeping a named backbone's graph, with a graph of one operator in its place."""

import errno
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

from taxokern.exceptions import FallbackWarning
from taxokern.features._backbones import architectures, onnx_network
from taxokern.features._backbones.catalogue import NAMED
from taxokern.features._backbones.transformer import Graph


@pytest.fixture
def graph(tmp_path, monkeypatch):
    given = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1])
    identity = Graph(1, "Gelu", int8=False).finished(given, {"y": "x"})
    monkeypatch.setattr(architectures, "dinov2", lambda *_, **__: identity)
    monkeypatch.setattr(onnx_network, "download", lambda *_: tmp_path / "weights")
    monkeypatch.setattr(onnx_network, "networks_folder", lambda: tmp_path)
    return onnx_network.GraphFile(NAMED["dinov2"], "0" * 40, "int8")


def runs(graph):
    return onnx_network.open_session.__wrapped__(graph)({"x": np.float32([3])})["y"] == 3


@pytest.mark.parametrize("length", [0, 2, 30])
def test_a_graph_that_is_cut_anywhere_is_built_again(graph, length):
    content = graph.build()
    graph.path.write_bytes(content[:length])
    assert runs(graph)
    assert graph.path.read_bytes() == content


def test_a_cache_that_cannot_be_written_gives_the_reason_and_still_runs(graph, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", refuse)
        with pytest.warns(FallbackWarning, match=r"\(Permission denied\).*TAXOKERN_CACHE"):
            assert runs(graph)
