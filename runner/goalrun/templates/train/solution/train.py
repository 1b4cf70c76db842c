"""A small neural network, trained by plain gradient descent."""

import os
import sys
from itertools import pairwise

import numpy as np

ON_GPU = bool(os.environ.get("CUDA_VISIBLE_DEVICES"))
if ON_GPU:
    import cupy as xp
else:
    xp = np

WIDTHS = (2, 16, 3)
LEARNING_RATE = 0.1
BATCH = 128
STEPS = 1500


def activations(layers, points):
    """Each layer's input, and lastly the logits."""
    values = [points]
    for weights, bias in layers[:-1]:
        values.append(xp.tanh(values[-1] @ weights + bias))
    return [*values, values[-1] @ layers[-1][0] + layers[-1][1]]


def descend(layers, points, labels):
    """One step on the cross-entropy, which it returns."""
    *inputs, logits = activations(layers, points)
    shares = xp.exp(logits - logits.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    truth = xp.eye(WIDTHS[-1])[labels]
    slope = (shares - truth) / len(labels)
    for (weights, bias), given in reversed(list(zip(layers, inputs, strict=True))):
        earlier = slope @ weights.T * (1 - given**2)
        weights -= LEARNING_RATE * given.T @ slope
        bias -= LEARNING_RATE * slope.sum(axis=0)
        slope = earlier
    return -(truth * xp.log(shares + 1e-12)).sum(axis=1).mean()


def train(points, labels, steps, random):
    layers = [
        (xp.asarray(random.normal(0, size**-0.5, (size, width))), xp.zeros(width))
        for size, width in pairwise(WIDTHS)
    ]
    for step in range(1, steps + 1):
        rows = xp.asarray(random.integers(len(points), size=BATCH))
        loss = descend(layers, points[rows], labels[rows])
        if step % 50 == 0:
            print(f"step={step} loss={float(loss):.4f}")
    return layers


def on_host(array):
    return array.get() if ON_GPU else array


def main():
    print("Training on the", "GPU" if ON_GPU else "CPU")
    points, labels = (xp.asarray(np.load(f"data/spirals/{it}.npy")) for it in ("points", "labels"))
    random = np.random.default_rng(int(os.environ.get("GOALRUN_SEED", 0)))
    layers = train(points, labels, 5 if "--tiny" in sys.argv else STEPS, random)
    np.savez("out/model.npz", *(on_host(part) for layer in layers for part in layer))
    logits = activations(layers, xp.asarray(np.load("eval/dev/points.npy")))[-1]
    np.save("out/labels.npy", on_host(logits.argmax(axis=1)))


if __name__ == "__main__":
    main()
