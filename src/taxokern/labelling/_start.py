"""Turn the options of `taxokern label` into a session."""

from pathlib import Path

import numpy as np

from taxokern.exceptions import InputError
from taxokern.labelling._checklist import Checklist
from taxokern.labelling._label_file import LabelFile
from taxokern.labelling._photos import Photos
from taxokern.labelling._session import Session
from taxokern.model._internal import embed_names
from taxokern.workflows._internal import Options, TaxonomyBuilder, make_extractor, names_of


def open_session(folder: Path, labels: Path, options: Options) -> Session:
    """Check the options and files, fetch the backbone, and start extracting in the background."""
    extractor = make_extractor(options)
    descriptions = names_of(options) if options.learner.names else {}
    builder, taxonomy = TaxonomyBuilder(options.taxonomy, beside=labels), None
    for source in builder.sources:
        if source in ("folders", "learn") or (source == "wordnet" and not descriptions):
            message = f"--taxonomy {source} needs labels. Give a file, or wordnet with --names."
            raise InputError(message, option="--taxonomy")
        taxonomy = builder.for_classes(
            source, np.array([*descriptions]) if source == "wordnet" else None
        )
    photos = Photos(folder, options.reading.ignore_folder or [])
    file = LabelFile(labels, photos, options.reading.label_column or "label")
    try:
        photos.pixel_range = extractor.fit(photos.paths).pixel_range_
        embeddings = embed_names(descriptions.values(), options.run.jobs) if descriptions else None
    except BaseException:
        file.close()
        raise
    return Session(
        file, extractor.transform, Checklist(descriptions, taxonomy), embeddings, options
    )
