"""The training loop that the programs share."""

import torch


def fit(model, batches, compute_loss, epochs=6):
    """Train by plain gradient descent, and check that the loss falls."""
    losses = []
    for _ in range(epochs):
        losses.append(0)
        for batch in batches:
            model.zero_grad()
            (loss := compute_loss(batch)).backward()
            losses[-1] += loss.item()
            with torch.no_grad():
                for weight in model.parameters():
                    weight -= 0.5 * weight.grad
    assert losses[-1] < 0.9 * losses[0], losses
