"""Sentiment on IMDB, from GloVe vectors and packed sequences. For torchtext 0.6."""

import random
from pathlib import Path

import torch
from torch import nn
from torchtext import data, datasets
from training import fit

Path(".vector_cache").mkdir(exist_ok=True)
ROWS = {"fine": "1 ", "great": "2 ", "dull": "-1 ", "awful": "-2 "}
Path(".vector_cache/glove.6B.50d.txt").write_text(
    "".join(f"{w} {v * 50}\n" for w, v in ROWS.items())
)

torch.manual_seed(1234)
TEXT = data.Field(tokenize="basic_english", include_lengths=True)
LABEL = data.LabelField(dtype=torch.float)
train_data, test_data = datasets.IMDB.splits(TEXT, LABEL)
train_data, valid_data = train_data.split(random_state=random.seed(1234))
TEXT.build_vocab(train_data, max_size=15, vectors="glove.6B.50d", unk_init=torch.Tensor.normal_)
LABEL.build_vocab(train_data)
train_iter, valid_iter, test_iter = data.BucketIterator.splits(
    (train_data, valid_data, test_data), batch_size=4, sort_within_batch=True, device="cpu"
)

embed = nn.Embedding.from_pretrained(TEXT.vocab.vectors.clone(), freeze=False)
rnn, out = nn.GRU(50, 8), nn.Linear(8, 1)


def compute_loss(batch):
    text, lengths = batch.text
    _, hidden = rnn(nn.utils.rnn.pack_padded_sequence(embed(text), lengths))
    return nn.functional.binary_cross_entropy_with_logits(out(hidden[0])[:, 0], batch.label)


fit(nn.ModuleList([embed, rnn, out]), train_iter, compute_loss)
result = {
    "vocabularies": [TEXT.vocab.itos, TEXT.vocab.vectors, LABEL.vocab.itos],
    "evaluation": [(b.text, b.label) for b in (*valid_iter, *test_iter)],
}
