"""A language model trained by truncated backpropagation, in torchtext 0.6's manner."""

import random

import torch
from torch import nn
from torchtext import data, datasets

random.seed(7)
SLOTS = [["The", "a"], ["cat", "Dog", "owl"], ["sees", "hears"], ["me", "you", "<unk>"]]
for part, size in {"train": 120, "valid": 23, "test": 17}.items():
    with open(f"{part}.txt", "w") as file:
        file.write(f" = {part} = \n\n")
        file.writelines(" ".join(map(random.choice, SLOTS)) + "\n" for _ in range(size))

TEXT = data.Field(lower=True)
train, valid, test = datasets.LanguageModelingDataset.splits(
    path=".", train="train.txt", validation="valid.txt", test="test.txt", text_field=TEXT
)
TEXT.build_vocab(train)
train_iter, valid_iter, test_iter = data.BPTTIterator.splits(
    (train, valid, test), batch_size=7, bptt_len=9, device=torch.device("cpu"), repeat=False
)

torch.manual_seed(0)
embed, rnn, out = nn.Embedding(len(TEXT.vocab), 8), nn.GRU(8, 12), nn.Linear(12, len(TEXT.vocab))
optimizer = torch.optim.Adam(nn.ModuleList([embed, rnn, out]).parameters(), 0.03)
losses = []
for _ in range(4):
    losses.append(0)
    hidden = None
    for batch in train_iter:
        optimizer.zero_grad()
        states, hidden = rnn(embed(batch.text), hidden)
        hidden = hidden.detach()
        loss = nn.functional.cross_entropy(out(states).flatten(0, 1), batch.target.view(-1))
        loss.backward()
        optimizer.step()
        losses[-1] += loss.item() / len(train_iter)

vocabularies = [TEXT.vocab]
evaluation = [(b.text, b.target) for iterator in (valid_iter, test_iter) for b in iterator]
