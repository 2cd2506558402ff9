"""Label raw texts with a classifier that train.py saved, one label a line."""

import argparse
from pathlib import Path

import torch
from classifier import Classifier  # this also registers the step that the schema names
from cli import run
from safetensors.torch import load_file

from textfields import Schema, attach


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", metavar="DIR", required=True, help="train.py's --out")
    parser.add_argument("texts", metavar="TEXT", nargs="+")
    args = parser.parse_args()

    path = Path(args.checkpoint, "model.safetensors")
    schema = Schema.load(path)
    model = attach(Classifier(schema), schema)
    model.load_state_dict(load_file(path))  # refused if the weights were trained on other ids

    text = schema["text"].process(args.texts)
    with torch.no_grad():
        best = model(text.ids, text.mask).argmax(-1)
    print(*schema["label"].decode(best), sep="\n")


if __name__ == "__main__":
    run(main)
