"""Fit the network's weights to the times of whole schedules, by gradient descent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from halide_nb.autoschedulers.model.network import Matrix, Weights

_WIDTH, _STEPS, _RATE = 24, 1500, 0.01
_DECAY = 6.0  # of the weights, against the summed loss: with no evidence, the rules stand
_LARGE_ERROR = 0.25  # in log time, beyond which an error counts only in proportion
# A search compares schedules of one pipeline, so most of an error that they share is forgiven.
_FORGIVEN = 0.7


class Sample(NamedTuple):
    """One schedule of a pipeline. The matrices have a row for each stage."""

    pipeline: int
    inputs: Matrix
    terms: Matrix
    """In seconds."""
    seconds: float


def predicted(weights: Weights, sample: Sample) -> float:
    return float((sample.terms * weights.scales(sample.inputs)).sum())


def fit(samples: Sequence[Sample]) -> Weights:
    inputs, terms = (np.concatenate([it[part] for it in samples]) for part in (1, 2))
    owner = np.repeat(np.arange(len(samples)), [len(it.terms) for it in samples])
    _, pipeline = np.unique([it.pipeline for it in samples], return_inverse=True)
    wanted = np.log([it.seconds for it in samples])

    def unshared(errors: Matrix) -> Matrix:
        means = np.bincount(pipeline, errors) / np.bincount(pipeline)
        return errors - _FORGIVEN * means[pipeline]

    def gradients(weights: Weights) -> tuple[Matrix, ...]:
        hidden = np.tanh(inputs @ weights.hidden + weights.hidden_bias)
        scaled = terms * np.exp(hidden @ weights.output + weights.output_bias)
        totals = np.bincount(owner, scaled.sum(axis=1))
        errors = np.clip(unshared(np.log(totals) - wanted), -_LARGE_ERROR, _LARGE_ERROR)
        at_output = scaled * (unshared(errors) / totals)[owner, None]
        at_hidden = at_output @ weights.output.T * (1 - hidden**2)
        return (
            inputs.T @ at_hidden + _DECAY * weights.hidden / 4,
            at_hidden.sum(axis=0),
            hidden.T @ at_output + _DECAY * weights.output,
            at_output.sum(axis=0) + _DECAY * weights.output_bias / 4,
        )

    start = np.random.default_rng(0).normal(0, 0.3, (inputs.shape[1], _WIDTH))
    values = [start, np.zeros(_WIDTH), np.zeros((_WIDTH, terms.shape[1])), np.zeros(terms.shape[1])]
    means, squares = ([np.zeros_like(it) for it in values] for _ in range(2))
    for step in range(1, _STEPS + 1):  # Adam, with a rate that falls to nothing
        rate = _RATE * (1 - step / _STEPS) * np.sqrt(1 - 0.99**step) / (1 - 0.9**step)
        slopes = gradients(Weights(*values))
        for value, mean, square, slope in zip(values, means, squares, slopes, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            value -= rate * mean / (np.sqrt(square) + 1e-8)
    return Weights(*values)
