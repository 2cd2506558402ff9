"""A bag-of-words classifier on AG News. For torchtext 0.18."""

import torch
import torchtext
from torch import nn
from torch.utils.data import DataLoader
from torchtext.data.functional import to_map_style_dataset
from torchtext.data.utils import get_tokenizer
from torchtext.datasets import AG_NEWS
from training import fit

torchtext.disable_torchtext_deprecation_warning()
torch.manual_seed(0)
tokenizer = get_tokenizer("basic_english")
train_iter = AG_NEWS(split="train")
vocab = torchtext.vocab.build_vocab_from_iterator(
    (tokenizer(text) for _, text in train_iter), specials=["<unk>"], min_freq=8
)
vocab.set_default_index(vocab["<unk>"])
num_class = len({label for label, _ in train_iter})


def collate_batch(batch):
    texts = [torch.tensor(vocab(tokenizer(text))) for _, text in batch]
    offsets = torch.tensor([0, *map(len, texts[:-1])]).cumsum(0)
    return torch.tensor([int(label) - 1 for label, _ in batch]), torch.cat(texts), offsets


train_data, test_data = map(to_map_style_dataset, AG_NEWS())
bag = nn.EmbeddingBag(len(vocab), num_class)
loader = DataLoader(train_data, batch_size=4, shuffle=True, collate_fn=collate_batch)
fit(bag, loader, lambda batch: nn.functional.cross_entropy(bag(*batch[1:]), batch[0]))
result = {
    "vocabularies": [vocab.get_itos()],
    "evaluation": list(DataLoader(test_data, batch_size=3, collate_fn=collate_batch)),
}
