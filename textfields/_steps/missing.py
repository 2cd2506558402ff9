"""The tokenizer of a converted field whose own code could not be brought along."""

from .._utils.errors import StepError, UsageError, excerpt, printable
from .._utils.registry import register


class MissingCodeError(StepError):
    """Its name is in saved probes, so it is frozen."""


@register("missing")
class Missing:
    """Refuse every text, since any guess at the lost code would give other ids without a sign.

    `what` says which code that was.
    """

    def __init__(self, *, what: str) -> None:
        if not isinstance(what, str):
            raise UsageError(f"what must be a string; got {excerpt(what)}.")
        self.what = printable(what[:500])

    def __call__(self, text: str) -> list[str]:
        raise MissingCodeError(
            f"This field was converted without {self.what}, so it cannot take raw text. Register "
            "that code as a step, and use field.replace(tokenize=step). For text that is already "
            "tokens, use field.replace(tokenize=None)."
        )
