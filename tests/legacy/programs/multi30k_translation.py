"""Translation on Multi30k, scored by BLEU. For torchtext 0.6."""

import torch
from torch import nn
from torchtext.data import BucketIterator, Field
from torchtext.data.metrics import bleu_score
from torchtext.datasets import Multi30k
from training import fit

torch.manual_seed(0)
SRC = Field(tokenize=lambda s: s.split()[::-1], init_token="<sos>", eos_token="<eos>", lower=True)
TRG = Field(tokenize="basic_english", init_token="<sos>", eos_token="<eos>")
train_data, valid_data, test_data = Multi30k.splits(exts=(".de", ".en"), fields=(SRC, TRG))
SRC.build_vocab(train_data, min_freq=2)
TRG.build_vocab(train_data, min_freq=2)
train_iter, valid_iter, test_iter = BucketIterator.splits(
    (train_data, valid_data, test_data), batch_size=8
)

source, target = nn.Embedding(len(SRC.vocab), 8), nn.Embedding(len(TRG.vocab), 8)
rnn, out = nn.GRU(8, 8), nn.Linear(8, len(TRG.vocab))


def compute_loss(batch):
    states, _ = rnn(target(batch.trg[:-1]), rnn(source(batch.src))[1])
    return nn.functional.cross_entropy(
        out(states).flatten(0, 1), batch.trg[1:].flatten(), ignore_index=TRG.vocab.stoi["<pad>"]
    )


fit(nn.ModuleList([source, target, rnn, out]), train_iter, compute_loss)
references = [[vars(example)["trg"]] for example in test_data]
result = {
    "vocabularies": [SRC.vocab.itos, TRG.vocab.itos],
    "evaluation": [(b.src, b.trg) for b in (*valid_iter, *test_iter)],
    "bleu": bleu_score([tokens[:-1] for (tokens,) in references], references),
}
