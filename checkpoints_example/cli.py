"""Report bad input as a one-line error."""

import sys
from collections.abc import Callable

from textfields import TextFieldsError


def run(main: Callable[[], None]) -> None:
    """Call `main`. A bad path, column or file ends in one line, with no traceback."""
    try:
        main()
    except (TextFieldsError, OSError) as error:
        sys.exit("error: " + " ".join(str(error).splitlines()))
