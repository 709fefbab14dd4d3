"""Fit on PASCAL VOC train and evaluate on val, each in its own process.

    python benchmarks/voc.py path/to/voc2007 [options for fit, such as --jobs 2]

Prints mean AP, each command's time and peak memory, and the size of the model. Needs Linux or
macOS. Run `taxokern demo` once before, so that compiling is not timed. The feature cache starts
empty, unless `--cache DIR` names one to share between runs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def run(*arguments):
    """Run one command, and return its output, its seconds and its peak memory in bytes."""
    command = [sys.executable, "-m", "taxokern", *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"taxokern {arguments[0]} failed.")
    return output, time.perf_counter() - start, usage.ru_maxrss * RSS_UNIT


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("voc", type=Path, help="folder with JPEGImages and ImageSets")
    parser.add_argument("--cache", type=Path, help="a feature cache; times then omit cached work")
    parser.add_argument("--device", default="cpu", help="where backbones run")
    arguments, fit_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "voc.tk"
        data = [arguments.voc, "--cache", arguments.cache or folder, "--device", arguments.device]
        views, *fit = run("fit", *data, "--split", "train", "-o", model, *fit_options)
        scores, *evaluate = run("evaluate", model, *data, "--split", "val", "--json")
        size = model.stat().st_size

    result = json.loads(scores)
    print(views)
    for name, class_scores in result["classes"].items():
        print(f"{name:<14}{100 * class_scores['ap']['11-point']:5.1f}")
    print()
    for definition, mean in result["mean_ap_by_definition"].items():
        print(f"mAP, {definition}: {100 * mean:.1f} on {result['rows']} images")
    for name, (seconds, peak) in {"fit": fit, "evaluate": evaluate}.items():
        print(f"{name}: {seconds:.0f} s, peak memory {peak / 1e9:.2f} GB")
    print(f"feature cache: {arguments.cache or 'empty at the start'}")
    print(f"model: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
