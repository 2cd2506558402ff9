"""Translate with a small Transformer. Interrupted training resumes exactly."""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
from cli import run
from torch import Tensor, nn

from textfields import Loader, Padded, Schema, SubwordField, attach, read_parallel

MAX_LENGTH = 128
WARM_UP = 100


class Translator(nn.Module):
    """A Transformer with one table of subwords for the source, the target and the output."""

    def __init__(self, schema: Schema, width: int, layers: int) -> None:
        super().__init__()
        self.pieces = schema["src"].embedding(width)
        self.positions = nn.Embedding(MAX_LENGTH, width)
        for table in (self.pieces, self.positions):
            nn.init.normal_(table.weight, std=width**-0.5)
        layer: dict[str, Any] = {"dim_feedforward": 2 * width, "dropout": 0.1, "batch_first": True}
        self.encoder = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(width, 4, **layer), layers, enable_nested_tensor=False
        )
        self.decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(width, 4, **layer), layers)

    def embed(self, ids: Tensor) -> Tensor:
        vectors = self.pieces(ids) + self.positions.weight[: ids.shape[1]]
        return vectors * vectors.shape[-1] ** 0.5

    def forward(self, src: Padded, so_far: Tensor) -> Tensor:
        """Scores for the next subword at each position of `so_far`."""
        memory = self.encoder(self.embed(src.ids), src_key_padding_mask=~src.mask)
        future = nn.Transformer.generate_square_subsequent_mask(so_far.shape[1])
        states = self.decoder(self.embed(so_far), memory, future, memory_key_padding_mask=~src.mask)
        return states @ self.pieces.weight.T


def save(checkpoint: dict[str, Any], path: Path) -> None:
    """Write, sync and rename, so that a kill at any moment leaves a complete checkpoint."""
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        torch.save(checkpoint, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def train(args: argparse.Namespace) -> None:
    rows = read_parallel(src=args.src, trg=args.trg)
    path = args.out / "translator.pt"
    args.out.mkdir(parents=True, exist_ok=True)
    if path.exists():
        schema, checkpoint = Schema.load(path), torch.load(path)
        size = checkpoint["size"]
    else:
        pieces = SubwordField(
            vocab_size=args.vocab_size, bos_token="<s>", eos_token="</s>", max_length=MAX_LENGTH
        )
        schema, checkpoint = Schema(src=pieces, trg=pieces), None
        schema.build_vocab(rows)
        size = {"width": args.width, "layers": args.layers}
    data = schema.cache(rows, path=args.out / "train.cache")  # tokenized once, and reused on resume
    loader = Loader(data, schema, max_tokens=args.max_tokens, shuffle=True, num_workers=2)

    torch.manual_seed(0)
    model = attach(Translator(schema, **size), schema)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.004, betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / WARM_UP, (WARM_UP / (step + 1)) ** 0.5)
    )
    parts: dict[str, Any] = {
        "model": model,
        "optimizer": optimizer,
        "schedule": schedule,
        "loader": loader,
    }
    step = 0
    if checkpoint is not None:
        for name, part in parts.items():
            part.load_state_dict(checkpoint[name])
        torch.set_rng_state(checkpoint["rng"])  # dropout draws from it
        step = checkpoint["step"]
        print(f"resuming after step {step}", flush=True)

    def save_all() -> None:
        states = {name: part.state_dict() for name, part in parts.items()}
        save(states | {"rng": torch.get_rng_state(), "step": step, "size": size}, path)

    for epoch in range(loader.epoch + 1, args.epochs + 1):
        for batch in loader:
            ids, real = batch["trg"].ids, batch["trg"].mask[:, 1:]
            scores = model(batch["src"], ids[:, :-1])
            loss = nn.functional.cross_entropy(scores[real], ids[:, 1:][real])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            step += 1
            if step % args.save_every == 0:
                save_all()
                print(f"step {step}: loss {loss.item():.4f}", flush=True)
        save_all()
        print(f"epoch {epoch} ended at step {step}", flush=True)


def translate(args: argparse.Namespace) -> None:
    path = args.checkpoint / "translator.pt"
    schema, checkpoint = Schema.load(path), torch.load(path)
    model = attach(Translator(schema, **checkpoint["size"]), schema).eval()
    model.load_state_dict(checkpoint["model"])

    src = schema["src"].process(args.texts)
    bos, eos = schema["trg"].vocab.encode(["<s>", "</s>"])
    ids = torch.full((len(args.texts), 1), bos)
    with torch.no_grad():
        while ids.shape[1] < MAX_LENGTH and not (ids == eos).any(1).all():
            ids = torch.cat([ids, model(src, ids)[:, -1:].argmax(-1)], 1)
    print(*schema["trg"].decode(ids), sep="\n")  # each stops at its eos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("train", help="train, or resume from the checkpoint in --out")
    command.add_argument("--src", metavar="FILE", required=True, help="a sentence a line")
    command.add_argument("--trg", metavar="FILE", required=True, help="their translations")
    command.add_argument("--out", metavar="DIR", type=Path, default="checkpoint")
    command.add_argument("--epochs", type=int, default=10)
    command.add_argument("--max-tokens", type=int, default=2048, help="in a batch, on each side")
    command.add_argument("--save-every", metavar="STEPS", type=int, default=50)
    size = command.add_argument_group("sizes, which a resumed run takes from its checkpoint")
    size.add_argument("--vocab-size", type=int, default=8000)
    size.add_argument("--width", type=int, default=128, help="a multiple of 4")
    size.add_argument("--layers", type=int, default=2)
    command.set_defaults(action=train)
    command = commands.add_parser("translate", help="print one translation a line")
    command.add_argument("--checkpoint", metavar="DIR", type=Path, required=True)
    command.add_argument("texts", metavar="TEXT", nargs="+")
    command.set_defaults(action=translate)
    args = parser.parse_args()
    args.action(args)


if __name__ == "__main__":
    run(main)
