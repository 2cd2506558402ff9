"""A language model on WikiText-2, written with dotted names. For torchtext 0.6."""

import torch
import torchtext
from torch import nn
from torchtext.data.utils import get_tokenizer
from training import fit

torch.manual_seed(0)
TEXT = torchtext.data.Field(tokenize=get_tokenizer("basic_english"), eos_token="<eos>", lower=True)
train_txt, val_txt, test_txt = torchtext.datasets.WikiText2.splits(TEXT)
TEXT.build_vocab(train_txt)
train_iter, val_iter, test_iter = torchtext.data.iterator.BPTTIterator.splits(
    (train_txt, val_txt, test_txt), batch_size=3, bptt_len=7
)

model = nn.Sequential(nn.Embedding(len(TEXT.vocab), 8), nn.Linear(8, len(TEXT.vocab)))
criterion = nn.CrossEntropyLoss()
fit(model, train_iter, lambda b: criterion(model(b.text).flatten(0, 1), b.target.flatten()))
result = {
    "vocabularies": [TEXT.vocab.itos],
    "evaluation": [(b.text, b.target) for b in (*val_iter, *test_iter)],
    "whole": TEXT.numericalize([val_txt.examples[0].text]),
}
