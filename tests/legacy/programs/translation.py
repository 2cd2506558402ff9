"""A GRU encoder and decoder on batches by token count, in torchtext 0.6's manner."""

import random

import torch
from torch import nn
from torchtext import data, datasets

random.seed(7)
WORDS = {"Eins": "one", "zwei": "two", "drei": "Three", "vier": "four", "fünf": "five"}
for part, size in {"train": 150, "val": 30, "test": 30}.items():
    sentences = [random.choices(list(WORDS), k=random.randint(1, 6)) for _ in range(size)]
    with open(f"{part}.de", "w", encoding="utf-8") as file:
        file.writelines(" ".join(words) + f" {part}\n" for words in sentences)
    with open(f"{part}.en", "w", encoding="utf-8") as file:
        file.writelines(" ".join(map(WORDS.get, words)) + ".\n" for words in sentences)


def backwards(text):
    return text.split()[::-1]


SRC = data.Field(tokenize=backwards, init_token="<sos>", eos_token="<eos>", lower=True)
TRG = data.Field(tokenize="basic_english", init_token="<sos>", eos_token="<eos>")
train, valid, test = datasets.TranslationDataset.splits(
    (".de", ".en"), (SRC, TRG), path=".", filter_pred=lambda x: len(vars(x)["src"]) < 7
)
SRC.build_vocab(train.src, min_freq=2)
TRG.build_vocab(train, min_freq=2)


class TokenIterator(data.Iterator):
    def create_batches(self):
        batches = list(
            data.batch(sorted(self.data(), key=self.sort_key), self.batch_size, self.batch_size_fn)
        )
        self.batches = self.random_shuffler(batches) if self.train else batches


train_iter = TokenIterator(train, 80, batch_size_fn=lambda new, _, size: size + len(new.trg))
valid_iter, test_iter = data.BucketIterator.splits((train, valid, test), (16, 8, 4))[1:]

torch.manual_seed(0)
source, target = nn.Embedding(len(SRC.vocab), 12), nn.Embedding(len(TRG.vocab), 12)
encoder, decoder, out = nn.GRU(12, 16), nn.GRU(12, 16), nn.Linear(16, len(TRG.vocab))
optimizer = torch.optim.Adam(
    nn.ModuleList([source, target, encoder, decoder, out]).parameters(), 0.03
)
criterion = nn.CrossEntropyLoss(ignore_index=TRG.vocab.stoi["<pad>"])
losses = []
for _ in range(4):
    losses.append(0)
    for batch in train_iter:
        optimizer.zero_grad()
        states, _ = decoder(target(batch.trg[:-1]), encoder(source(batch.src))[1])
        loss = criterion(out(states).flatten(0, 1), batch.trg[1:].view(-1))
        loss.backward()
        optimizer.step()
        losses[-1] += loss.item()

vocabularies = [SRC.vocab, TRG.vocab]
evaluation = [(b.src, b.trg) for iterator in (valid_iter, test_iter) for b in iterator]
