"""An LSTM over packed sequences that starts from word vectors, in torchtext 0.6's manner."""

import random

import torch
from torch import nn
from torchtext import data, vocab

random.seed(7)
MOODS = {"pos": ["Fine", "great", "moving"], "neg": ["dull", "Awful", "flat"]}
FILLER = ["the", "film", "was", "so", "very", "cast,", "plot", "it's"]
with open("reviews.tsv", "w") as file:
    file.write("id\ttext\tlabel\n")
    for number in range(240):
        mood = random.choice(["pos", "pos", "neg"])
        words = [*random.choices(FILLER, k=random.randrange(8)), random.choice(MOODS[mood])]
        file.write(f"{number}\t{' '.join(words)} w{random.randrange(150)}\t{mood}\n")
with open("vectors.txt", "w") as file:
    for word in ["fine", "great", "dull", "awful", "the", "unused"]:
        file.write(" ".join([word, *(f"{random.gauss(0, 1):.4f}" for _ in range(8))]) + "\n")

TEXT = data.Field(tokenize=lambda s: s.replace(",", " ,").split(), lower=True, include_lengths=True)
LABEL = data.LabelField(dtype=torch.float)
fields = [(None, None), ("text", TEXT), ("label", LABEL)]
reviews = data.TabularDataset("reviews.tsv", "tsv", fields, skip_header=True)
train, valid, test = reviews.split([0.7, 0.1, 0.2], random_state=random.getstate())

torch.manual_seed(0)
vectors = vocab.Vectors("vectors.txt", cache="cache", unk_init=torch.Tensor.normal_)
TEXT.build_vocab(train, max_size=40, min_freq=2, vectors=vectors)
LABEL.build_vocab(train)
train_iter, valid_iter, test_iter = data.BucketIterator.splits(
    (train, valid, test), batch_size=16, sort_key=lambda x: len(x.text), sort_within_batch=True
)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(len(TEXT.vocab), 8, TEXT.vocab.stoi[TEXT.pad_token])
        self.lstm = nn.LSTM(8, 12)
        self.out = nn.Linear(12, 1)

    def forward(self, text, lengths):
        _, (hidden, _) = self.lstm(nn.utils.rnn.pack_padded_sequence(self.embed(text), lengths))
        return self.out(hidden[-1]).squeeze(1)


model = Classifier()
model.embed.weight.data.copy_(TEXT.vocab.vectors)
optimizer = torch.optim.Adam(model.parameters(), 0.03)
losses = []
for _ in range(4):
    losses.append(0)
    for batch in train_iter:
        optimizer.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(model(*batch.text), batch.label)
        loss.backward()
        optimizer.step()
        losses[-1] += loss.item() / len(train_iter)

vocabularies = [TEXT.vocab, LABEL.vocab]
evaluation = [(b.text, b.label) for iterator in (valid_iter, test_iter) for b in iterator]
