"""`taxokern features`, `taxokern taxonomy` and `taxokern cache`"""

from pathlib import Path
from typing import Annotated

import typer

from taxokern._messages import count
from taxokern.cli import _flags as flags
from taxokern.cli._console import notify, say, show_table
from taxokern.workflows._internal import Options

_MODEL = (
    "Reuse the codebooks of this model or .codebooks.tk file, as test images must, or read tables "
    "as it did. Without it, codebooks are learned from the images and saved beside the output."
)
_SOURCE = 'A taxonomy file, a model file, "wordnet" or "folders".'
_DATA = "Labelled data. The taxonomy is checked against its classes, and cut down to them."


def features(
    data: flags.Data,
    output: Annotated[Path, flags.option("-o --output", "FILE.npz", "The archive to write.")],
    *,
    model_file: Annotated[Path | None, flags.option("--model", "FILE", _MODEL)] = None,
    no_labels: Annotated[bool, flags.option("--no-labels", None, "DATA has no labels.")] = False,
    options: Annotated[
        Options, flags.offer("reading images run", without=f"precomputed {flags.CLASSES_ONLY}")
    ],
) -> None:
    """Extract image features, or join tables, into an .npz for fit."""
    from taxokern.workflows._internal import describe_backbones, write_features

    views, extractor, codebooks = write_features(data, output, options, model_file, not no_labels)
    for line in describe_backbones(extractor):
        notify(line)
    noun = "row" if extractor is None else "image"
    notify(f"Wrote the features of {count(len(views), noun)} to {output}.")
    if codebooks:
        notify(f"For test images, use the same codebooks: --model {codebooks}")
    widths = [[name, f"{views[name].shape[1]:,}"] for name in views.names]
    show_table(["block", "columns"], widths, "lr")


def taxonomy(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_SOURCE)],
    data: Annotated[list[str] | None, typer.Argument(metavar="DATA", help=_DATA)] = None,
    *,
    output: Annotated[Path | None, flags.option("-o --output", "FILE", "A file to write.")] = None,
    names: Annotated[
        Path | None, flags.option("--names", "FILE", "Class names, one per line, in place of DATA.")
    ] = None,
    options: Annotated[
        Options,
        flags.offer(
            "taxonomy reading",
            without=f"taxonomy groups precomputed view sets {flags.CLASSES_ONLY}",
        ),
    ],
) -> None:
    """Build, check, print or export a taxonomy: a tree of classes."""
    from taxokern.workflows._internal import build_taxonomy

    tree = build_taxonomy(source, data, names, output, options)
    if output:
        notify(f"Wrote {output}.")
    else:
        say(f"{tree}\n")
    say(f"{count(len(tree.leaves), 'leaf')}, {count(len(tree.internal_nodes), 'inner node')}")


def cache(
    *,
    clear: Annotated[bool, flags.option("--clear", None, "Delete the cached features.")] = False,
    options: Annotated[
        Options,
        flags.offer("images", without="features precision pixel_range strict device no_cache"),
    ],
) -> None:
    """Show or clear the cache of image features."""
    from taxokern.features import FeatureCache
    from taxokern.features._internal import networks_folder, turned_off

    chosen = FeatureCache(options.images.cache)
    megabytes = f"{chosen.size() / 1e6:,.1f} MB"
    if clear:
        chosen.clear()
        say(f"Cleared {megabytes} from {chosen.path.parent}.")
        return
    say(f"{chosen.path}: {megabytes} of at most {chosen.max_bytes / 1e6:,.0f} MB")
    if networks := sum(path.stat().st_size for path in networks_folder().glob("*.onnx")):
        say(f"{networks_folder()}: {networks / 1e6:,.1f} MB of networks, which you may delete.")
    if options.images.cache is None and turned_off():
        say("It is not used, because TAXOKERN_CACHE is off.")
