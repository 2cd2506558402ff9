"""Tag parts of speech from words and their characters."""

import argparse
from pathlib import Path

import torch
from cli import run
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from textfields import (
    CharField,
    DataError,
    Field,
    Loader,
    Padded,
    PaddedChars,
    Schema,
    Step,
    TagField,
    attach,
    read_conllu,
)

WORD = r"\w+(?=n['’]t\b)|n['’]t\b|(?<=\w)['’]\w+|\w+|\S"  # "didn't" is "did" and "n't"


class Tagger(nn.Module):
    """A BiLSTM over each word's vector and a convolution of its characters."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.words = schema["words"].embedding(64)
        nn.init.normal_(self.words.weight, std=0.1)
        self.chars = schema["chars"].embedding(32)
        self.convolution = nn.Conv1d(32, 128, kernel_size=4)
        self.dropout = nn.Dropout(0.4)
        self.lstm = nn.LSTM(64 + 128, 96, batch_first=True, bidirectional=True)
        self.output = nn.Linear(2 * 96, len(schema["tags"].classes))

    def forward(self, words: Padded, chars: PaddedChars) -> Tensor:
        spelled = self.chars(nn.functional.pad(chars.ids[words.mask], (0, 3)))  # real words only
        found = self.convolution(spelled.transpose(1, 2)).relu()
        inside = torch.arange(found.shape[-1]) < chars.char_lengths[words.mask][:, None]
        spelling = found.new_zeros(*words.ids.shape, found.shape[1])
        spelling[words.mask] = (found * inside[:, None]).max(-1).values
        vectors = self.dropout(torch.cat([self.words(words.ids), spelling], -1))
        packed = pack_padded_sequence(vectors, words.lengths, True, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        return self.output(self.dropout(states))


def train(args: argparse.Namespace) -> None:
    schema = Schema(
        words=("form", Field(None, lower=True, max_length=200, on_empty="error")),
        chars=CharField(follows="words", max_length=20, bos_token="<w>", eos_token="</w>"),
        tags=("upos", TagField(follows="words")),
    )
    rows = read_conllu(args.train)
    # Rare words are unknown, so the model learns to use characters.
    train = schema.build_and_cache(rows, min_freq=2)
    loader = Loader(train, schema, batch_size=32, shuffle=True)
    test = schema.cache(read_conllu(args.test))  # a bad file is found before any training
    if len(test) == 0:
        raise DataError(f"{args.test} has no sentences to test on.")
    args.out.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    model = attach(Tagger(schema), schema)
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)  # it ignores -100, the padding of tags
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.006)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, args.epochs * len(loader))
    for epoch in range(1, args.epochs + 1):
        losses = []
        for batch in loader:
            scores = model(batch["words"], batch["chars"])
            loss = criterion(scores.transpose(1, 2), batch["tags"].ids)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            decay.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {sum(losses) / len(losses):.4f}")
    save_file(model.state_dict(), args.out / "tagger.safetensors")

    model.eval()
    correct = total = 0
    with torch.no_grad():
        for batch in Loader(test, schema, batch_size=64, bucket=True):
            best = model(batch["words"], batch["chars"]).argmax(-1)
            correct += int((best == batch["tags"].ids).sum())
            total += int(batch["tags"].lengths.sum())
    print(f"test accuracy: {correct / total:.4f}")


def tag(args: argparse.Namespace) -> None:
    path = args.checkpoint / "tagger.safetensors"
    schema = Schema.load(path)
    model = attach(Tagger(schema), schema).eval()
    model.load_state_dict(load_file(path))

    split_words = Step("regex", pattern=WORD)  # the schema takes lists of words
    sentences = [split_words(text) for text in args.texts]
    batch = schema.process([{"form": words} for words in sentences], only=["words", "chars"])
    with torch.no_grad():
        best = model(batch["words"], batch["chars"]).argmax(-1)
    for words, tags in zip(
        sentences, schema["tags"].decode(best, batch["words"].mask), strict=True
    ):
        tags += ["_"] * (len(words) - len(tags))  # words past max_length get no tag
        print(*(f"{word}/{name}" for word, name in zip(words, tags, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("train", help="train, save and test")
    command.add_argument("--train", metavar="CONLLU", required=True)
    command.add_argument("--test", metavar="CONLLU", required=True)
    command.add_argument("--epochs", type=int, default=20)
    command.add_argument("--out", metavar="DIR", type=Path, default="checkpoint")
    command.set_defaults(action=train)
    command = commands.add_parser("tag", help="print each text as word/TAG")
    command.add_argument("--checkpoint", metavar="DIR", type=Path, required=True)
    command.add_argument("texts", metavar="TEXT", nargs="+")
    command.set_defaults(action=tag)
    args = parser.parse_args()
    args.action(args)


if __name__ == "__main__":
    run(main)
