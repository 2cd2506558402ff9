"""Fine-tune a pretrained encoder on a CoNLL file, then find entities in raw text."""

import argparse

import torch
from cli import run
from transformers import AutoModelForTokenClassification, Trainer, TrainingArguments

from textfields import EntityField, Schema, SubwordField, read_conll


def train(args: argparse.Namespace) -> None:
    rows, valid = read_conll(args.train), read_conll(args.valid)
    words = SubwordField.from_pretrained(
        args.model, pretokenize="words", max_length=128, overlap=32
    )
    schema = Schema(tokens=words, tags=EntityField(follows="tokens"))
    train = schema.build_and_cache(rows)
    model = AutoModelForTokenClassification.from_pretrained(
        args.model, num_labels=len(schema["tags"].classes)
    )
    trainer = Trainer(
        model,
        TrainingArguments(
            args.out,
            num_train_epochs=args.epochs,
            learning_rate=args.learning_rate,
            save_strategy="no",
            report_to=[],
            dataloader_pin_memory=torch.accelerator.is_available(),
        ),
        data_collator=schema.collator(inputs="tokens", labels="tags", model=model),
        train_dataset=train,
        processing_class=schema,  # saved beside the weights
    )
    trainer.train()
    trainer.save_model()

    # A text gives spans, and has the same tokens as its list of words.
    texts = [{"tokens": " ".join(row["tokens"])} for row in valid]
    logits = trainer.predict(schema.cache(valid)).predictions
    found, true = (
        {
            (row, span[:3])
            for row, spans in enumerate(schema.decode(texts, "tags", p))
            for span in spans
        }
        for p in (logits, schema.process(valid)["tags"])
    )
    print(f"entity F1: {2 * len(found & true) / max(len(found) + len(true), 1):.4f}")


@torch.inference_mode()
def find(args: argparse.Namespace) -> None:
    schema = Schema.load(args.checkpoint)
    model = AutoModelForTokenClassification.from_pretrained(args.checkpoint)
    rows = [{"tokens": text} for text in args.texts]
    logits = model(**schema.collator(inputs="tokens")(rows)).logits
    for spans in schema.decode(rows, "tags", logits):
        for span in spans:
            print(span.start, span.end, span.label, span.text, f"{span.score:.2f}", sep="\t")
        print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    training = commands.add_parser("train", help="fine-tune, save and validate")
    training.add_argument("--train", required=True, help="a CoNLL file of words and entity tags")
    training.add_argument("--valid", required=True, help="another, to validate on")
    training.add_argument("--model", default="google-bert/bert-base-cased")
    training.add_argument("--epochs", type=float, default=3)
    training.add_argument("--learning-rate", type=float, default=5e-5)
    training.add_argument("--out", default="checkpoint")
    training.set_defaults(command=train)
    finding = commands.add_parser("find", help="print the entities of each text")
    finding.add_argument("texts", nargs="+")
    finding.add_argument("--checkpoint", default="checkpoint")
    finding.set_defaults(command=find)
    args = parser.parse_args()
    args.command(args)


if __name__ == "__main__":
    run(main)
