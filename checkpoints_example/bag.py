"""Measure a classifier over a bag of word and character n-grams."""

import argparse

import torch
from cli import run
from torch import nn

from textfields import BagField, DataError, LabelField, Loader, Schema, Step, read_csv

EPOCHS = 10
WIDTH = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", metavar="CSV", required=True)
    parser.add_argument("--test", metavar="CSV", required=True)
    parser.add_argument("--text-column", metavar="NAME", default="text", help="default: text")
    parser.add_argument("--label-column", metavar="NAME", default="label", help="default: label")
    args = parser.parse_args()

    ngrams = [Step("word_ngrams", max_n=2), Step("char_ngrams", min_n=3, max_n=5)]
    bag, labels = BagField("words", lower=True, transform=ngrams, on_unknown="drop"), LabelField()
    schema = Schema(text=(args.text_column, bag), label=(args.label_column, labels))
    rows = read_csv(args.train)
    train = schema.build_and_cache(rows, min_freq=2)  # n-grams are made once
    test = schema.cache(read_csv(args.test))
    if len(test) == 0:
        raise DataError(f"{args.test} has no rows to test on.")
    print(f"{len(train)} rows, {len(bag.vocab)} n-grams, {len(labels.classes)} labels")

    torch.manual_seed(0)
    embedding, output = bag.embedding(WIDTH), nn.Linear(WIDTH, len(labels.classes))
    nn.init.normal_(embedding.weight, std=0.02)
    loader = Loader(train, schema, batch_size=128, shuffle=True, bucket=False)  # nothing is padded
    optimizer = torch.optim.AdamW([embedding.weight, *output.parameters()], lr=0.01, fused=True)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, EPOCHS * len(loader))
    for _ in range(EPOCHS):
        for batch in loader:
            loss = nn.functional.cross_entropy(output(embedding(*batch["text"])), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            decay.step()

    correct = 0
    with torch.no_grad():
        for batch in Loader(test, schema, batch_size=512):
            correct += int((output(embedding(*batch["text"])).argmax(-1) == batch["label"]).sum())
    print(f"test accuracy: {correct / len(test):.4f}")


if __name__ == "__main__":
    run(main)
