"""Translation on Multi30k, with a DataLoader straight over the corpus. For torchtext 0.18."""

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader
from torchtext.data.metrics import bleu_score
from torchtext.data.utils import get_tokenizer
from torchtext.datasets import Multi30k
from torchtext.vocab import build_vocab_from_iterator
from training import fit

torch.manual_seed(0)
UNK, PAD, BOS, EOS = range(4)
tokenizers, vocabs = [get_tokenizer(None), get_tokenizer("basic_english")], []
for side, tokenize in enumerate(tokenizers):
    pairs = Multi30k(split="train", language_pair=("de", "en"))
    specials = ["<unk>", "<pad>", "<bos>", "<eos>"]
    vocabs.append(build_vocab_from_iterator((tokenize(p[side]) for p in pairs), 1, specials, True))
    vocabs[-1].set_default_index(UNK)


def collate_fn(batch):
    return [
        pad_sequence([torch.tensor([BOS, *vocab(tokenize(t)), EOS]) for t in texts], False, PAD)
        for texts, tokenize, vocab in zip(zip(*batch, strict=True), tokenizers, vocabs, strict=True)
    ]


source, target = (nn.Embedding(len(vocab), 8) for vocab in vocabs)
rnn, out = nn.GRU(8, 8), nn.Linear(8, len(vocabs[1]))


def compute_loss(batch):
    states, _ = rnn(target(batch[1][:-1]), rnn(source(batch[0]))[1])
    logits = out(states).flatten(0, 1)
    return nn.functional.cross_entropy(logits, batch[1][1:].flatten(), ignore_index=PAD)


loader = DataLoader(Multi30k(split="train"), batch_size=8, shuffle=True, collate_fn=collate_fn)
fit(nn.ModuleList([source, target, rnn, out]), loader, compute_loss)
references = [[tokenizers[1](english)] for _, english in Multi30k(split="test")]
result = {
    "vocabularies": [vocab.get_itos() for vocab in vocabs],
    "evaluation": list(DataLoader(Multi30k(split="valid"), batch_size=4, collate_fn=collate_fn)),
    "bleu": round(bleu_score([tokens[:-1] for (tokens,) in references], references), 6),
}
