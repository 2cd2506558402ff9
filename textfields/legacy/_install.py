"""Making `import torchtext` give this layer."""

import importlib
import sys
from pathlib import Path

from .._utils.checks import check_choice
from .._utils.errors import UsageError, printable
from .._utils.optional import require_torch

SHIMS = {"0.6": "v06", "0.18": "v018"}


def install(version: str) -> None:
    """Make `import torchtext` give that release's modules, in this process and in its workers.

    Call it before anything imports torchtext. It writes nothing to disk, and a second call with the
    same version does nothing.

    Args:
        version: `"0.6"` for programs that use `Field`, also through `torchtext.legacy`, or `"0.18"`
            for those written for 0.14 and later, with `build_vocab_from_iterator` and corpora that
            take `split=`. Before 0.14, IMDB's labels were `"neg"` and `"pos"`; here they are 1 and 2.
    """
    folder = Path(__file__).parent / "_shims" / SHIMS[check_choice("version", version, (*SHIMS,))]
    require_torch("textfields.legacy.install")
    if "torchtext" not in sys.modules:
        sys.path.insert(0, str(folder))
    file = getattr(importlib.import_module("torchtext"), "__file__", None)
    if file is None or Path(file).parent != folder:
        raise UsageError(
            f"Another torchtext is already imported, from {printable(file)}. Call "
            f"install({version!r}) once, before anything imports torchtext."
        )
