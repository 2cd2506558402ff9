"""Where files that can be made again are kept."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    """A folder under `TEXTFIELDS_CACHE`, or else under the user's cache. It may not exist yet."""
    if chosen := os.environ.get("TEXTFIELDS_CACHE"):
        return Path(chosen, name)
    return Path(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "textfields", name
    )
