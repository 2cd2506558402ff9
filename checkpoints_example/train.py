"""Train a text classifier, and save it with its preprocessing."""

import argparse
from pathlib import Path

import torch
from classifier import Classifier
from cli import run
from docstrings import read_docstrings
from safetensors.torch import save_file

from textfields import DataError, Field, LabelField, Loader, Schema, Step, attach, read_csv, split

EPOCHS = 10
# `set_result` becomes `set result`, and `getLogger` `get Logger`. Built-in steps can be exported.
SPLIT_NAMES = [
    Step("replace", pattern="_", replacement=" "),
    Step("replace", pattern="(?<=[a-z])(?=[A-Z])", replacement=" "),
]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", metavar="CSV", help="default: the standard library's docstrings")
    parser.add_argument("--test", metavar="CSV", help="default: a tenth of the rows, held out")
    parser.add_argument("--text-column", metavar="NAME", default="text", help="default: text")
    parser.add_argument("--label-column", metavar="NAME", default="label", help="default: label")
    parser.add_argument("--out", metavar="DIR", default="checkpoint", help="default: checkpoint")
    args = parser.parse_args()
    if args.test is not None and args.train is None:
        parser.error("--test needs --train")
    return args


def main() -> None:
    args = arguments()
    rows = read_docstrings() if args.train is None else read_csv(args.train)
    if args.test is None:
        train, test = split(rows, [0.9, 0.1], stratify=args.label_column, seed=0)
    else:
        train, test = rows, read_csv(args.test)
    if len(test) == 0:
        raise DataError(f"{args.test or args.train} has too few rows to test on.")

    words = Field("words", normalize=SPLIT_NAMES, lower=True, max_length=256)
    schema = Schema(text=(args.text_column, words), label=(args.label_column, LabelField()))
    schema.build_vocab(train)
    print(f"{len(train)} rows, {len(words.vocab)} words, {len(schema['label'].classes)} labels")

    # Encoding the test rows now finds a bad column or an unknown label before any training.
    test_loader = Loader(schema.cache(test), schema, batch_size=512)
    loader = Loader(
        train, schema, batch_size=128, shuffle=True, num_workers=2, persistent_workers=True
    )
    out = Path(args.out)
    out.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    model = attach(Classifier(schema), schema)  # its state_dict() now holds the schema too
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, EPOCHS * len(loader))
    for epoch in range(1, EPOCHS + 1):
        losses = []
        for batch in loader:
            scores = model(batch["text"].ids, batch["text"].mask)
            loss = torch.nn.functional.cross_entropy(scores, batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            decay.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {sum(losses) / len(losses):.4f}")

    save_file(model.state_dict(), out / "model.safetensors")
    schema.save(out / "schema.safetensors")  # the preprocessing alone, for use without the weights

    correct = 0
    with torch.no_grad():
        for batch in test_loader:
            scores = model(batch["text"].ids, batch["text"].mask)
            correct += int((scores.argmax(-1) == batch["label"]).sum())
    print(f"test accuracy: {correct / len(test):.4f}")


if __name__ == "__main__":
    run(main)
