"""Padding packed rows into `PackedRows`."""

import numpy as np

from .._arrays.outputs import PackedRows
from .._arrays.ragged import Array, Ragged, unchecked_ragged
from .._utils.errors import UsageError
from .output import Output

# The sides that packing adds: for each token its position and its document, and each row's slots.
POSITIONS, DOCUMENTS, WIDTH = "position_ids", "document_ids", "packed_width"


def pad_packed(output: Output, ragged: Ragged) -> PackedRows:
    """The output for packed rows. The field pads them, as only it can read its values."""
    sides = dict(ragged.sides)
    positions, documents, widths = (
        sides.pop(name).values for name in (POSITIONS, DOCUMENTS, WIDTH)
    )
    # One more row, a full one, makes the field pad to the full length. It is then dropped.
    width = int(widths.max(initial=0))
    offsets = np.append(ragged.offsets, ragged.offsets[-1] + width)

    def lengthen(values: Array) -> Array:
        return np.concatenate([values, values[:1].repeat(width, axis=0)])

    own = {name: unchecked_ragged(lengthen(side.values), offsets) for name, side in sides.items()}
    padded = output.pad(unchecked_ragged(lengthen(ragged.values), offsets, own))
    members = set(getattr(padded, "_fields", ()))
    if members - {"loss_mask"} != {"ids", "lengths", "mask"} or padded.ids.ndim != 2:
        raise UsageError(
            f"pack takes a text or a chat, and this is a {type(output.field).__name__}."
        )

    def orient(array: Array) -> Array:
        return array if output.layout.batch_first else np.ascontiguousarray(array.T)

    ids, mask = orient(padded.ids)[:-1], orient(padded.mask)[:-1]
    position_ids, document_ids = np.zeros(mask.shape, np.int64), np.full(mask.shape, -1, np.int64)
    position_ids[mask], document_ids[mask] = positions, documents
    # A document's first token would be predicted from the one before, which is another document's.
    loss_mask = (position_ids > 0) & orient(getattr(padded, "loss_mask", padded.mask))[:-1]
    return PackedRows(
        orient(ids), ragged.lengths, *map(orient, (mask, position_ids, document_ids, loss_mask))
    )
