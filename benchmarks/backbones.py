"""Time `taxokern features --features dinov2 --no-cache` as a whole, beside its peers.

    python benchmarks/backbones.py PHOTOS [--earlier CHECKOUT] [--openvino]

PHOTOS is a folder of images. CHECKOUT is another version of taxokern, which needs torch. OpenVINO
runs the network alone, on pixels that are ready, in float32 and quantised by NNCF. Every command
first runs on a few photos, so that nothing is downloaded, built or compiled while it is timed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

NAME = "facebook/dinov2-small"


def command(photos, *options, source=None):
    """Return the seconds that the command takes on `photos`."""
    environment = os.environ | ({"PYTHONPATH": str(source / "src")} if source else {})
    for some in photos[:2], photos:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "photos").mkdir()
            for number, photo in enumerate(some):
                shutil.copy(photo, f"{folder}/photos/{number}{photo.suffix}")
            words = [
                "features",
                "photos",
                "--features",
                "dinov2",
                "--no-cache",
                "--no-labels",
                "-o",
                "x.npz",
            ]
            start = time.perf_counter()
            run = [sys.executable, "-m", "taxokern", *words, *options]
            subprocess.run(run, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def openvino_seconds(photos):
    import nncf
    import openvino
    import torch
    from transformers import AutoModel

    pixels = [np.asarray(Image.open(p).convert("RGB").resize((224, 224))) for p in photos[:100]]
    inputs = [
        ((x / 255 - 0.45) / 0.225).astype(np.float32).transpose(2, 0, 1)[None] for x in pixels
    ]
    network = AutoModel.from_pretrained(NAME)
    forward = network.forward
    network.forward = lambda pixels: forward(pixels).last_hidden_state  # tracing needs a tensor
    model = openvino.convert_model(
        network, example_input=torch.tensor(inputs[0]), input=[1, 3, 224, 224]
    )
    kind, tokens = nncf.ModelType.TRANSFORMER, {}
    small = nncf.quantize(model, nncf.Dataset(inputs[:8]), model_type=kind, subset_size=8)
    for name, graph in {"float32": model, "int8": small}.items():
        compiled = openvino.compile_model(graph, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
        token, queue = compiled(inputs[-1])[0][0, 0], openvino.AsyncInferQueue(compiled)
        exact = tokens.setdefault("float32", token)
        start = time.perf_counter()
        for x in inputs:
            queue.start_async([x])
        queue.wait_all()
        cosine = token @ exact / np.linalg.norm(token) / np.linalg.norm(exact)
        seconds = (time.perf_counter() - start) * len(photos) / len(inputs)
        yield f"OpenVINO, {name}, the network alone (cosine {cosine:.3f})", seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--earlier", type=Path)
    parser.add_argument("--openvino", action="store_true")
    arguments = parser.parse_args()
    photos = sorted(arguments.folder.rglob("*.jpg"))[:400]

    def show(name, seconds):
        print(f"{name}: {seconds:.1f} s, {seconds / ours:.2f} times as long", flush=True)

    show("int8", ours := command(photos))
    show("float32", command(photos, "--precision", "float32"))
    if arguments.earlier:
        show("the earlier version", command(photos, source=arguments.earlier.resolve()))
    for result in openvino_seconds(photos) if arguments.openvino else ():
        show(*result)


if __name__ == "__main__":
    main()
