"""`python -m textfields.legacy --torchtext VERSION script.py ARGS`: run an old program unedited."""

import argparse
import os
import runpy
import sys

from .._utils.errors import printable
from ._install import SHIMS, install


def main() -> None:
    """Run the script as `python script.py ARGS` would, after `install`."""
    parser = argparse.ArgumentParser(
        prog="python -m textfields.legacy",
        description="Run a program that imports torchtext, with textfields in its place.",
    )
    parser.add_argument(
        "--torchtext",
        required=True,
        choices=SHIMS,
        help="0.6 for a program that uses Field; 0.18 for one written for 0.14 or later",
    )
    parser.add_argument("script", nargs=argparse.PARSER, help="the program, then its arguments")
    args = parser.parse_args()
    sys.argv = args.script
    if not os.path.exists(script := sys.argv[0]):
        parser.error(f"there is no file {printable(script)}")
    if not sys.flags.safe_path:  # -m put the working folder here, where a script has its own
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    install(args.torchtext)
    runpy.run_path(os.path.abspath(script), run_name="__main__")


if __name__ == "__main__":
    main()
