"""Write a classifier that train.py saved as the files that predict.mjs reads. It needs onnxscript."""

import argparse
import json
from pathlib import Path

import torch
from classifier import load_classifier
from cli import run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", metavar="DIR", required=True, help="train.py's --out")
    folder = Path(parser.parse_args().checkpoint)

    model, schema = load_classifier(folder)
    schema["text"].export(folder)
    (folder / "labels.json").write_text(json.dumps(schema["label"].classes))
    text = schema["text"].process(["one text", "and a longer one"])
    sizes = [{0: "batch", 1: "width"}] * 2
    graph = torch.onnx.export(model, (text.ids, text.mask), dynamic_shapes=sizes, verbose=False)
    graph.save(folder / "model.onnx")


if __name__ == "__main__":
    run(main)
