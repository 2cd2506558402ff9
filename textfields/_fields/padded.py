"""The options of fields whose rows are truncated, and then padded into a rectangle."""

from typing import Any

from .._arrays.ragged import LAYOUT_OPTIONS
from .._utils.checks import check_choice, check_optional_int
from .base import BaseField
from .options import SIDES, option


class PaddedField(BaseField):
    """A field that takes all the options below."""

    is_sequence = True

    max_length = option(check_optional_int, 1)
    truncation_side = option(check_choice, SIDES)
    min_width: int
    pad_to_multiple_of: int
    padding_side: str
    batch_first: bool

    def __init__(self, **options: Any) -> None:
        layout = self.declare_padding(**{name: options[name] for name in LAYOUT_OPTIONS})
        super().__init__(**options | layout.to_saved())
