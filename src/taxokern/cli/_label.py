"""`taxokern label`."""

import signal
import time
import webbrowser
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from taxokern._messages import count
from taxokern.cli import _flags as flags
from taxokern.cli._console import notify, say
from taxokern.workflows._internal import Options

_PHOTOS = typer.Argument(metavar="PHOTOS", help="The folder of photos, which are never changed.")
_LABELS = flags.option(
    "--labels", "FILE.csv", "The file that keeps the answers. It is created, or continued."
)
_NAMES = flags.option(
    "--names",
    "FILE",
    "The classes to choose from, which are also guessed by name. FILE has one name per line, or "
    "the columns label and description.",
)
_TAXONOMY = flags.option(
    "--taxonomy", "FILE|wordnet", "A checklist whose groups, such as genera, can be answers too."
)
_FEATURES = flags.option(
    "--features",
    "SET[+SET]",
    "The image features, as for fit. Default: dinov2, or siglip with --names.",
)
_PORT = flags.option(
    "--port", "N", "The port on this machine. Default: a free one.", min=0, max=65535
)
_NO_BROWSER = flags.option("--no-browser", None, "Only print the page's address.")
_NOT_OFFERED = (
    "labels split label_separator single_label groups id_column match_ids drop na_values header "
    "transpose precomputed view sets task time event adjust features strict taxonomy scheduler"
)


def label(
    photos: Annotated[Path, _PHOTOS],
    labels: Annotated[Path, _LABELS],
    *,
    names: Annotated[Path | None, _NAMES] = None,
    taxonomy: Annotated[str | None, _TAXONOMY] = None,
    features: Annotated[str | None, _FEATURES] = None,
    port: Annotated[int | None, _PORT] = None,
    no_browser: Annotated[bool, _NO_BROWSER] = False,
    options: Annotated[Options, flags.offer("reading images taxonomy run", without=_NOT_OFFERED)],
) -> None:
    """Label a folder of photos in the browser, with a model's help."""
    from taxokern.labelling._internal import open_session, serve
    from taxokern.model._internal import NAME_FEATURES

    options = replace(
        options.with_taxonomy(taxonomy),
        images=replace(options.images, features=features or (NAME_FEATURES if names else "dinov2")),
        learner=replace(options.learner, names=names),
    )
    session = open_session(photos, labels, options)
    with closing(session), serve(session, port or 0) as address:
        for notice in session.photos.notices:
            notify(f"Notice: {notice}")
        with suppress(KeyboardInterrupt):
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            notify(
                f"Label the {count(len(session.photos), 'photo')} at this address. Ctrl-C stops."
            )
            say(address)
            if not no_browser:
                webbrowser.open(address)
            while True:
                time.sleep(1)
                session.state()  # takes in a spreadsheet's edits, also while no page is open
        n_labelled = session.state()["labelled"]
    notify(f"{labels} has the labels of {count(n_labelled, 'photo')}.")
