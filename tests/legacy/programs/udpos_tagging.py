"""Part-of-speech tagging on UDPOS. For torchtext 0.6, or with `torchtext.legacy` for 0.9."""

import torch
from torch import nn
from training import fit

try:
    from torchtext.legacy import data, datasets
except ImportError:
    from torchtext import data, datasets

torch.manual_seed(0)
TEXT, UD_TAGS = data.Field(lower=True), data.Field(unk_token=None)
fields = (("text", TEXT), ("udtags", UD_TAGS), (None, None))
train_data, valid_data, test_data = datasets.UDPOS.splits(fields)
TEXT.build_vocab(train_data, min_freq=2)
UD_TAGS.build_vocab(train_data)
train_iter, valid_iter, test_iter = data.BucketIterator.splits(
    (train_data, valid_data, test_data), batch_size=4
)

model = nn.Sequential(nn.Embedding(len(TEXT.vocab), 8), nn.Linear(8, len(UD_TAGS.vocab)))
criterion = nn.CrossEntropyLoss(ignore_index=UD_TAGS.vocab.stoi[UD_TAGS.pad_token])
fit(model, train_iter, lambda b: criterion(model(b.text).flatten(0, 1), b.udtags.flatten()))
result = {
    "vocabularies": [TEXT.vocab.itos, UD_TAGS.vocab.itos, UD_TAGS.vocab.freqs.most_common()],
    "evaluation": [(b.text, b.udtags) for b in (*valid_iter, *test_iter)],
}
