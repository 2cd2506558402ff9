"""Label raw texts with a classifier that train.py saved, one label a line."""

import argparse
from pathlib import Path

import torch
from classifier import load_classifier
from cli import run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", metavar="DIR", required=True, help="train.py's --out")
    parser.add_argument("texts", metavar="TEXT", nargs="+")
    args = parser.parse_args()

    model, schema = load_classifier(Path(args.checkpoint))
    text = schema["text"].process(args.texts)
    with torch.no_grad():
        best = model(text.ids, text.mask).argmax(-1)
    print(*schema["label"].decode(best), sep="\n")


if __name__ == "__main__":
    run(main)
