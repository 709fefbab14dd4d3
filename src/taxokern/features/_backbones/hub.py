"""Getting a pretrained model's files from the Hugging Face Hub.

huggingface_hub resumes a download whose connection is cut, checks its size, and only then moves
it into its cache. This adds progress, an early end without a network, and messages.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from taxokern._progress import has_display, track
from taxokern.exceptions import InputError
from taxokern.features._backbones.catalogue import NAMED

_WEIGHTS, _TOKENIZER = "model.safetensors", "tokenizer.json"
# A model's weights, or the index of their shards, in transformers' order of preference.
WEIGHT_FILES = [
    file + end for file in (_WEIGHTS, "pytorch_model.bin") for end in ("", ".index.json")
]
_MEGABYTE = 10**6


class NoSuchFileError(FileNotFoundError):
    """The model is on the Hub, but lacks the file that was asked for."""


def download(name: str, file: str, revision: str | None) -> Path:
    """Return the path of a model's file in the Hugging Face cache, fetching it if needed."""
    if Path(name).is_dir():  # transformers would load it in place of the Hub's model
        raise InputError(
            f"The folder {Path(name).resolve()} hides the model {name} on the Hugging Face Hub. "
            "Give the folder's path to use it. To use the Hub's, rename it or work elsewhere."
        )
    path = _fetch(name, file, revision, again=False)
    if not _is_whole(path):  # a copy that was brought by hand has passed no check yet
        damage = f"{path} is cut short or damaged."
        try:
            path = _fetch(name, file, revision, again=True)
        except OSError as error:
            raise OSError(f"{damage} {error}") from error
        if not _is_whole(path):
            raise OSError(f"{damage} So was a second download. Check your proxy or HF_ENDPOINT.")
    return path


def download_weights(name: str, revision: str) -> None:
    """Fetch the files that transformers prefers, which it would do without showing progress."""
    failures = []
    for file in WEIGHT_FILES:
        try:
            path = download(name, file, revision)
        except NoSuchFileError:
            continue
        except OSError as error:  # offline, a later choice may be in the cache
            failures.append(error)
        else:
            for shard in shards(path):
                download(name, shard, revision)
            return
    if failures:
        raise failures[0]


def shards(weights: Path) -> list[str]:
    """Return the names of the files that `weights` lists, if it is an index."""
    if weights.suffix == ".json":
        with suppress(KeyError, ValueError):  # loading a damaged index names the cause
            return sorted({*json.loads(weights.read_bytes())["weight_map"].values()})
    return []


def _fetch(name: str, file: str, revision: str | None, again: bool) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.errors import HfHubHTTPError

    try:
        cached = hub.try_to_load_from_cache(name, file, revision=revision)
        if not (revision and cached is hub._CACHED_NO_EXIST):
            if again or not isinstance(cached, str):
                # Ask once: without a network, the download itself would retry for minutes.
                with suppress(HfHubHTTPError):
                    url = hub.hf_hub_url(name, file, revision=revision)
                    hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
            bar = _tracking_bar(name) if has_display() else None
            return Path(
                hub.hf_hub_download(
                    name, file, revision=revision, force_download=again, tqdm_class=bar
                )
            )
    except Exception as error:  # those of its HTTP and Xet clients have no other common base
        raise _explained(error, name, file, revision) from error
    raise _no_such_file(name, file)


def _is_whole(path: Path) -> bool:
    """Return False for weights that do not have the length which their own header gives."""
    from safetensors import SafetensorError, safe_open

    try:
        if path.suffix == ".safetensors":
            safe_open(path, "numpy")
    except SafetensorError:
        return False
    return True


def _tracking_bar(name: str) -> type:
    """Return a class of progress bars that draws nothing, and reports megabytes to `track`."""
    from huggingface_hub.utils import tqdm

    class Bar(tqdm):
        def __init__(self, total: int | None = None, **_: Any) -> None:
            super().__init__(total=total, disable=True)
            self._written = self._received = self._shown = 0
            self._steps: Iterator[int] = iter(())
            if size := round((total or 0) / _MEGABYTE):
                description = f"Downloading {name} ({size:,} MB)"
                self._steps = iter(track(range(size), description, size, unit="MB"))
                next(self._steps)  # a step counts as done when the next is asked for

        def update(self, n: Any = 1) -> None:
            self._written += n
            self._show(self._written)

        def update_transfer(self, n: int) -> None:
            """Count bytes as they arrive, which with Xet is long before they are written."""
            self._received += n
            self._show(self._received)

        def set_transfer_postfix_str(self, *_: Any, **__: Any) -> None:
            pass

        def close(self) -> None:
            self._steps = iter(())  # ends the loop

        def _show(self, n_bytes: int) -> None:
            self._shown += len([*islice(self._steps, max(n_bytes // _MEGABYTE - self._shown, 0))])

    return Bar


def _no_such_file(name: str, file: str) -> NoSuchFileError:
    return NoSuchFileError(f"{name} on the Hugging Face Hub has no {file}.")


def _explained(error: Exception, name: str, file: str, revision: str | None) -> OSError:
    """Return an error that gives the cause of a failed download, and what to do."""
    from huggingface_hub import constants, errors

    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
    match cause:
        case errors.RemoteEntryNotFoundError():
            return _no_such_file(name, file)
        case errors.GatedRepoError():
            page = f"{constants.ENDPOINT}/{name}"
            return OSError(f"{name} is a gated model. Ask for access at {page}, and {log_in}.")
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return OSError(
                f"The Hugging Face Hub shows no model named {name}. Check the name. "
                f"If the model is private, {log_in}."
            )
        case errors.RevisionNotFoundError():
            return OSError(
                f"Revision {revision} of {name} is no longer on the Hugging Face Hub. "
                f"Fit again, or {_how_to_bring(name, file, revision)}"
            )
        case OSError(errno=int(), strerror=str(reason)):
            return OSError(
                f"Cannot keep {name} in {constants.HF_HUB_CACHE}: {reason}. "
                "Set HF_HOME to a folder that you can write to, and that has room."
            )
        case errors.OfflineModeIsEnabled():
            reason = "HF_HUB_OFFLINE is set"
        case errors.HfHubHTTPError():
            reason = f"it answers with status {cause.response.status_code}"
        case _:
            reason = str(cause or error).strip().partition("\n")[0].rstrip(".")
    return OSError(
        f"Cannot get the {file} of {name} from the Hugging Face Hub ({reason}).\n"
        f"Try again when you are online, or {_how_to_bring(name, file, revision)}\n"
        "The classical features, `--features fast`, need no download."
    )


def _how_to_bring(name: str, file: str, revision: str | None) -> str:
    from huggingface_hub import constants

    if revision is None:
        return (
            f"run `hf download {name} --local-dir FOLDER` on another machine, copy that folder "
            "here, and give `--features FOLDER`."
        )
    files = "the model's files"
    if file in (_WEIGHTS, _TOKENIZER) and name in {model.name for model in NAMED.values()}:
        files = f"{_WEIGHTS} and {_TOKENIZER}" if name == NAMED["siglip"].name else _WEIGHTS
    # The cache's documented layout. A pinned file that lies there is used without a request.
    folder = Path(
        constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots", revision
    )
    page = f"{constants.ENDPOINT}/{name}/tree/{revision}"
    return f"bring {files} from {page} by way of another machine, into this folder:\n  {folder}"
