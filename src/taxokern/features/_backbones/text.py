"""Embedding texts in the space of SigLIP's pooled image features."""

from collections.abc import Sequence

import numpy as np

from taxokern._progress import track
from taxokern._threads import thread_map
from taxokern.features._backbones.catalogue import NAMED
from taxokern.features._backbones.footprint import graph_memory
from taxokern.features._backbones.hub import download
from taxokern.features._backbones.onnx_network import GraphFile, open_session

_LENGTH, _END = 64, "</s>"  # SigLIP was trained on texts that are padded to this length
_BATCH = 4


def embed_texts(texts: Sequence[str], n_jobs: int | None = -1) -> np.ndarray:
    """Return one float32 row per text, of unit length. Very long texts are cut."""
    from tokenizers import Tokenizer

    model = NAMED["siglip"]
    tokenizer = Tokenizer.from_file(str(download(model.name, "tokenizer.json", model.revision)))
    tokenizer.enable_truncation(_LENGTH)
    tokenizer.enable_padding(pad_id=tokenizer.token_to_id(_END), pad_token=_END, length=_LENGTH)
    tokens = np.array([tokenizer.encode(text).ids for text in texts])
    graph_memory(graph := GraphFile(model, model.revision, "text"), n_jobs)
    run = open_session.__wrapped__(graph)  # freed after use
    batches = np.split(tokens, range(_BATCH, len(tokens), _BATCH))
    parts = thread_map(lambda batch: run({"tokens": batch})["pooled"], batches, n_jobs)
    embeddings = np.vstack(list(track(parts, "Reading the names", len(batches))))
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
