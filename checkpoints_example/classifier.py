"""The custom step and the model that train.py and predict.py share."""

import re

from torch import Tensor, nn

from textfields import Schema, register


# A saved schema holds this name and no code, so whatever loads it imports this module first.
@register("example.split_names", probes=["getLogger set_result"])
def split_names(text: str) -> str:
    """Write `getLogger` as `get Logger`, and `set_result` as `set result`."""
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", text)


class Classifier(nn.Module):
    """The mean of a text's word vectors, then a linear layer. The schema gives the sizes."""

    def __init__(self, schema: Schema, width: int = 64) -> None:
        super().__init__()
        self.embedding = schema["text"].embedding(width)
        nn.init.normal_(self.embedding.weight, std=0.02)
        self.output = nn.Linear(width, len(schema["label"].classes))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        total = (self.embedding(ids) * mask[..., None]).sum(1)
        return self.output(total / mask.sum(1, keepdim=True).clamp(min=1))
