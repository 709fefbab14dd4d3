"""`taxokern cache`"""

from typing import Annotated

import typer

from taxokern.cli import _options as options
from taxokern.cli._console import say


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete what the cache holds.")] = False,
    folder: options.CacheFolder = None,
) -> None:
    """Show or clear the cache of image features."""
    from taxokern.features import FeatureCache
    from taxokern.features._internal import turned_off

    chosen = FeatureCache(folder)
    megabytes = f"{chosen.size() / 1e6:,.1f} MB"
    if clear:
        chosen.clear()
        say(f"Cleared {megabytes} from {chosen.path.parent}.")
        return
    say(f"{chosen.path}: {megabytes} of at most {chosen.max_bytes / 1e6:,.0f} MB")
    if folder is None and turned_off():
        say("It is not used, because TAXOKERN_CACHE is off.")
