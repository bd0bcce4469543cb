"""Fitting the few coefficients of a softmax, by Newton's method."""

import numpy as np

_MOST_STEPS, _SMALLEST_GAIN = 50, 1e-6


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def fit_coefficients(
    features: np.ndarray,
    target: np.ndarray,
    prior: np.ndarray,
    offsets: np.ndarray | float = 0.0,
    row_weights: np.ndarray | float = 1.0,
    stiffness: float = 1.0,
) -> np.ndarray:
    """The (K,) coefficients under which ``softmax(coefficients . features + offsets)`` makes the targets
    likeliest.

    Args:
        features: (K, N, J) for N rows with J choices each.
        target: (N,) each row's right choice.
        prior: Where the coefficients stay without evidence. ``stiffness`` is how hard they are pulled there.
    """
    rows, weights = np.arange(len(target)), np.broadcast_to(row_weights, target.shape)
    observed = np.einsum("kn,n->k", features[:, rows, target], weights)

    def loss_and_chances(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        chances = softmax(np.einsum("k,knj->nj", coefficients, features) + offsets)
        surprise = -np.log(np.maximum(chances[rows, target], np.finfo(float).tiny))
        return (weights * surprise).sum() + stiffness / 2 * np.square(coefficients - prior).sum(), chances

    coefficients, (loss, chances) = prior, loss_and_chances(prior)
    for _ in range(_MOST_STEPS):
        weighed = features * chances
        expected = weighed.sum(axis=2)
        gradient = np.einsum("kn,n->k", expected, weights) - observed + stiffness * (coefficients - prior)
        second_moments = np.einsum("knj,lnj->kln", weighed, features)
        curvature = np.einsum("kln,n->kl", second_moments - expected[:, None] * expected, weights)
        step = np.linalg.solve(curvature + stiffness * np.eye(len(prior)), gradient)
        # A full step can overshoot far from the optimum, so it is halved until the loss falls.
        while gradient @ step > _SMALLEST_GAIN and (trial := loss_and_chances(coefficients - step))[0] > loss:
            step /= 2
        if gradient @ step <= _SMALLEST_GAIN:
            break
        coefficients, (loss, chances) = coefficients - step, trial
    return coefficients
