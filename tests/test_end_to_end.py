"""Five whole jobs, from files to results, through the public names alone."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import plain, script
from safetensors.torch import load_file, save_file
from torch import nn
from torch.utils.data import DataLoader

from textfields import (
    ArrayField,
    CharField,
    Field,
    LabelField,
    Loader,
    Schema,
    SubwordField,
    TagField,
    attach,
    read_conllu,
    read_csv,
    read_parallel,
    row_rng,
    split,
)

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_one_field(tmp_path):
    texts = ["Raw text goes in.", "One text, or many."] * 50 + ["text " * 300, "Hapax"]
    Path("glove.6B.100d.txt").write_text("raw" + " 0.5" * 100 + "\nunused" + " 2" * 100 + "\n")

    field = Field("basic_english", max_length=256)
    field.build_vocab(texts, min_freq=2, vectors="glove.6B.100d.txt")
    field.save("field.pt")
    loader = DataLoader(texts, batch_size=64, collate_fn=field.collator(), num_workers=4)

    first, last = loader
    assert plain(first) == plain(field.process(texts[:64]))
    assert last.ids.shape == (38, 256)
    assert last.lengths[-2:].tolist() == [256, 1]
    assert field.vocab.decode(last.ids[-1, :1].tolist()) == ["<unk>"]

    code = """
        from textfields import Field

        field = Field.load("field.pt")
        ids = field.numericalize("Raw text goes in.")
        print(ids.tolist(), field.embedding()(ids).sum(1).tolist())
        ids, lengths, mask = field.process(["one", "or many"])
        print(field.decode(ids), lengths.tolist(), mask.tolist())
    """
    assert script(tmp_path, code).splitlines() == [
        f"{first.ids[0, :5].tolist()} [50.0, 0.0, 0.0, 0.0, 0.0]",
        "['one', 'or many'] [1, 2] [[True, False], [True, True]]",
    ]


class Classifier(nn.Module):
    def __init__(self, schema):
        super().__init__()
        self.scores = schema["text"].embedding(len(schema["label"].classes))
        nn.init.zeros_(self.scores.weight)

    def forward(self, ids, mask):
        return (self.scores(ids) * mask[..., None]).sum(1)


def test_weights_that_know_their_preprocessing():
    reviews = 'A fine film.,good\n"Dull, a dull film.",bad\n'
    Path("reviews.csv").write_text("text,label\n" + reviews * 200)

    train, valid = split(read_csv("reviews.csv"), [0.9, 0.1], stratify="label", seed=0)
    schema = Schema(text=Field("words", lower=True), label=LabelField())
    schema.build_vocab(train, min_freq=2)
    model = Classifier(schema)
    attach(model, schema)
    for batch in Loader(train, schema, batch_size=64, shuffle=True):
        scores = model(batch["text"].ids, batch["text"].mask)
        model.zero_grad()
        nn.functional.cross_entropy(scores, batch["label"]).backward()
        model.scores.weight.data -= 0.3 * model.scores.weight.grad
    save_file(model.state_dict(), "model.safetensors")

    schema = Schema.load("model.safetensors")
    model = attach(Classifier(schema), schema)
    model.load_state_dict(load_file("model.safetensors"))
    for review, label in [("A fine film.", "good"), ("So DULL", "bad")]:
        text = schema.process([{"text": review}], only=["text"])["text"]
        assert schema["label"].decode(model(text.ids, text.mask).argmax(-1)) == [label]
    assert sorted(valid.column("label")) == ["bad"] * 20 + ["good"] * 20


def test_translation_with_exact_resume():
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(12_000)]
    sides = {}
    for name in ("train.de", "train.en"):
        sides[name] = [
            " ".join(chance.choices(words, k=chance.randint(5, 25))) for _ in range(2000)
        ]
        Path(name).write_text("\n".join(sides[name]) + "\n")

    pieces = SubwordField(vocab_size=8000, bos_token="<s>", eos_token="</s>")
    schema = Schema(src=pieces, trg=pieces)
    rows = read_parallel(src="train.de", trg="train.en")
    schema.build_vocab(rows)
    data = schema.cache(rows, path="train.cache")
    loader = Loader(data, schema, max_tokens=4096, shuffle=True, num_workers=2)
    batches = []
    for batch in loader:
        batches.append(batch)
        if len(batches) == 3:
            torch.save({"loader": loader.state_dict()}, "checkpoint.pt")

    checkpoint = torch.load("checkpoint.pt")
    loader = Loader(data, schema, max_tokens=4096, shuffle=True, num_workers=2)
    loader.load_state_dict(checkpoint["loader"])
    assert plain(list(loader)) == plain(batches[3:])

    assert len(pieces.vocab) == 8000
    assert sorted(row for batch in batches for row in batch.indices) == list(range(2000))
    for batch in batches:
        for side, name in [("src", "train.de"), ("trg", "train.en")]:
            assert batch[side].ids.numel() <= 4096
            assert pieces.decode(batch[side].ids) == [sides[name][row] for row in batch.indices]


def test_tagging_with_characters():
    sentences = [[("Birds", "NOUN"), ("sing", "VERB")], [("o" * 30, "INTJ")] * 250]
    with open("train.conllu", "w") as file:
        for sentence in sentences:
            for number, (form, upos) in enumerate(sentence, 1):
                print(number, form, "_", upos, *"______", sep="\t", file=file)
            print(file=file)

    schema = Schema(
        words=("form", Field(None, lower=True, max_length=200)),
        chars=CharField(follows="words", max_length=20),
        tags=("upos", TagField(follows="words")),
    )
    schema.build_vocab(read_conllu("train.conllu"))

    batch = schema.process(read_conllu("train.conllu"))
    assert schema["words"].decode(batch["words"].ids[0]) == "birds sing"
    assert batch["chars"].ids.shape == (2, 200, 20)
    assert batch["chars"].char_lengths[:, :3].tolist() == [[5, 4, 0], [20, 20, 20]]
    assert schema["chars"].vocab.decode(batch["chars"].ids[0, 0, :5].tolist()) == list("Birds")
    assert batch["tags"].ids[0, :3].tolist() == [1, 2, -100]
    assert schema["tags"].decode(batch["tags"].ids) == [["NOUN", "VERB"], ["INTJ"] * 200]


class Poses(torch.utils.data.Dataset):
    """Row n has frames of n plus a random shift below 1. Each read leaves a line in a file."""

    def __init__(self, frame_counts, glosses):
        self.frame_counts, self.glosses = frame_counts, glosses

    def __len__(self):
        return len(self.glosses)

    def __getitem__(self, row):
        with open("reads.txt", "a") as file:
            file.write(f"{row}\n")
        pose = np.full((self.frame_counts[row], 5, 3), row + row_rng().uniform(0.1, 0.9))
        return {"pose": pose, "gloss": self.glosses[row]}


def test_sequences_that_are_not_text():
    frame_counts = [4, 60] * 64
    glosses = [f"SIGN{row % 7} NOW" for row in range(128)]
    poses = Poses(frame_counts, glosses)

    schema = Schema(pose=ArrayField(), gloss=Field(eos_token="<eos>"))
    schema["gloss"].build_vocab(glosses)
    loader = Loader(poses, schema, batch_size=32, lengths=frame_counts, shuffle=True, num_workers=2)

    batches = list(loader)
    assert sorted(map(int, Path("reads.txt").read_text().split())) == list(range(128))
    assert sorted(batch["pose"].values.shape[1:] for batch in batches) == [
        (frames, 5, 3) for frames in (4, 4, 60, 60)
    ]
    for batch in batches:
        rows = list(batch.indices)
        assert batch["pose"].values[:, 0, 0, 0].floor().tolist() == rows
        assert batch["pose"].lengths.tolist() == [frame_counts[row] for row in rows]
        assert batch["gloss"].lengths.tolist() == [3] * 32
        assert schema["gloss"].decode(batch["gloss"].ids) == [glosses[row] for row in rows]

    def shifts(epoch):
        return {value for batch in epoch for value in batch["pose"].values[:, 0, 0, 0].tolist()}

    assert shifts(loader).isdisjoint(shifts(batches))  # the next epoch is augmented afresh
    alone = Loader(poses, schema, batch_size=32, lengths=frame_counts, shuffle=True)
    assert plain(list(alone)) == plain(batches)
