"""Downloads, from a stand-in for the Hugging Face Hub on this machine."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import __version__, constants, file_download
from safetensors.numpy import save

from taxokern._progress import shown_by
from taxokern.features._backbones.catalogue import NAMED
from taxokern.features._backbones.hub import NoSuchFileError, download

MODEL = NAMED["dinov2"]
WEIGHTS = save({"w": np.arange(750_000, dtype=np.float32)})


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append((self.command, self.headers["Range"]))
        if hub.is_down:
            return b""
        start = int(re.sub(r"\D", "", self.headers["Range"] or "0"))
        status, code = hub.refusal or (206 if start else 200, "")
        body = b"" if hub.refusal else hub.content[start:]
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", MODEL.revision)
        self.send_header("ETag", hashlib.sha256(hub.content).hexdigest())
        self.send_header("Content-Length", len(body))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD()[: next(self.server.cuts, None)])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves `content` as every file. Each of `cuts` ends one answer after so many bytes."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.cuts, server.requests = WEIGHTS, iter(()), []
        server.refusal, server.is_down = None, False
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "DOWNLOAD_CHUNK_SIZE": 500_000,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(file_download.time, "sleep", lambda _: None)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def weights():
    return download(MODEL.name, "model.safetensors", MODEL.revision)


def test_a_download_shows_its_size_and_progress_and_happens_once(hub):
    seen = []

    def display(items, loop):
        for item in items:
            yield item
            seen.append((loop.description, item + 1, loop.total))

    with shown_by(display):
        assert weights().read_bytes() == WEIGHTS
        hub.requests.clear()
        weights()
    assert seen == [(f"Downloading {MODEL.name} (3 MB)", done, 3) for done in (1, 2, 3)]
    assert not hub.requests


def test_a_cut_download_is_resumed(hub):
    hub.cuts = iter([1_200_000])
    if [*map(int, __version__.split(".")[:2])] < [1, 20]:  # these resume only in the next run
        with pytest.raises(OSError, match="Try again"):
            weights()
    with shown_by(lambda items, _: items):
        assert weights().read_bytes() == WEIGHTS
    assert hub.requests[-1] == ("GET", "bytes=1000000-")


def test_a_download_that_keeps_failing_is_not_kept(hub):
    hub.cuts = iter([1_200_000] + [0] * 100)
    with pytest.raises(OSError, match=r"Cannot get the model\.safetensors"):
        weights()
    assert not [*Path(constants.HF_HUB_CACHE).rglob("model.safetensors")]
    hub.cuts = iter(())
    assert weights().read_bytes() == WEIGHTS


def test_weights_that_are_cut_short_are_never_trusted(hub):
    weights().write_bytes(WEIGHTS[:-1])
    assert weights().read_bytes() == WEIGHTS
    weights().write_bytes(b"")
    hub.content = WEIGHTS[:-1]
    with pytest.raises(OSError, match="So was a second download"):
        weights()


def test_without_a_network_the_error_comes_at_once_and_its_advice_works(hub):
    hub.is_down = True
    with pytest.raises(OSError, match="`--features fast`, need no download") as caught:
        weights()
    assert len(hub.requests) == 1
    advice = re.search(r"bring (\S+) from (\S+) .* this folder:\n  (.+)\n", str(caught.value))
    assert advice[2] == f"{constants.ENDPOINT}/{MODEL.name}/tree/{MODEL.revision}"
    (folder := Path(advice[3])).mkdir(parents=True)
    (folder / advice[1]).write_bytes(WEIGHTS[:1000])
    with pytest.raises(OSError, match=r"(?s)is cut short or damaged.*into this folder"):
        weights()
    (folder / advice[1]).write_bytes(WEIGHTS)
    assert weights() == folder / advice[1]


def test_without_a_network_the_newest_known_revision_is_used(hub, monkeypatch):
    path = download("some/model", "config.json", None)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert download("some/model", "config.json", None) == path
    with pytest.raises(OSError, match="hf download other/model --local-dir FOLDER"):
        download("other/model", "config.json", None)


@pytest.mark.parametrize(
    ("refusal", "kind", "message"),
    [
        ((401, "GatedRepo"), OSError, "is a gated model.*log in with `hf auth login`"),
        ((403, "GatedRepo"), OSError, "is a gated model. Ask for access"),
        ((401, "RepoNotFound"), OSError, "no model named.*If the model is private, log in"),
        ((404, "RevisionNotFound"), OSError, "no longer on the Hugging Face Hub. Fit again"),
        ((404, "EntryNotFound"), NoSuchFileError, "has no model.safetensors"),
        ((403, ""), OSError, "answers with status 403"),
    ],
)
def test_a_refusal_is_explained(hub, refusal, kind, message):
    hub.refusal = refusal
    for _ in range(2):  # the second may be answered from the cache
        with pytest.raises(kind, match=message):
            weights()


def test_a_cache_that_cannot_be_written_is_not_blamed_on_the_network(hub):
    Path(constants.HF_HUB_CACHE).touch()
    with pytest.raises(OSError, match=r"Cannot keep .* Set HF_HOME"):
        weights()
