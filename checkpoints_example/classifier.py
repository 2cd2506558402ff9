"""The model that train.py saves, and that predict.py and to_onnx.py load."""

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn

from textfields import Schema, attach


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


def load_classifier(folder: Path) -> tuple[Classifier, Schema]:
    """The weights and their preprocessing, both from one file."""
    schema = Schema.load(folder / "model.safetensors")
    model = attach(Classifier(schema), schema)
    model.load_state_dict(
        load_file(folder / "model.safetensors")
    )  # refused if trained on other ids
    return model.eval(), schema
