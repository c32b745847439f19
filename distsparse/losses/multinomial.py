"""The log loss for more than two classes. It joins a row's outputs, so it brings its own loops."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from distsparse.arrays import Floats
from distsparse.losses.base import (
    SLACK,
    expand_loss,
    loss_bend,
    loss_duality_terms,
    total_loss,
)


class Multinomial(NamedTuple):
    """log(sum(exp(z))) - z[class]. Vectors hold all rows for each class in turn; y is 0 or 1."""

    classes: int
    classifies: bool = True
    quadratic: bool = False
    max_curvature: float = 0.5

    def rivalry(self, y: Floats, weights: Floats, slopes: Floats) -> Floats:
        """r such that a row's Hessian between the classes k and l is -r[k] r[l]."""
        return np.sqrt(weights) * _shares(y, weights, slopes)

    def tables(self, *vectors: Floats) -> list[Floats]:
        return [vector.reshape(self.classes, -1) for vector in vectors]


def _losses_and_shares(y: Floats, z: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row's loss, the shares, and 1 minus those; all exact even where one class is sure."""
    lowered = z - z.max(axis=0)
    odds, is_top = np.exp(lowered), lowered == 0.0
    others = (odds - is_top).sum(axis=0) + (is_top.sum(axis=0) - 1)
    losses, unit = np.log1p(others) - np.einsum("ki,ki->i", y, lowered), 1.0 / (1.0 + others)
    return losses, odds * unit, ((1.0 - odds) + others) * unit


@total_loss.register
def _total(loss: Multinomial, y: Floats, weights: Floats, z: Floats) -> float:
    y, weights, z = loss.tables(y, weights, z)
    return float(weights[0] @ _losses_and_shares(y, z)[0])


@expand_loss.register
def _expand(
    loss: Multinomial, y: Floats, weights: Floats, z: Floats, slopes: Floats, curvatures: Floats
) -> tuple[float, float, float]:
    y, weights, z, slopes, curvatures = loss.tables(y, weights, z, slopes, curvatures)
    losses, shares, rests = _losses_and_shares(y, z)
    np.multiply(weights, np.where(y > 0.0, -rests, shares), out=slopes)
    np.multiply(weights * shares, rests, out=curvatures)
    return float(weights[0] @ losses), 0.0, float(curvatures.sum())


def _shares(y: Floats, weights: Floats, slopes: Floats) -> Floats:
    return y + np.divide(slopes, weights, out=np.zeros_like(slopes), where=weights > 0.0)


@loss_bend.register
def _bend(
    loss: Multinomial, y: Floats, weights: Floats, slopes: Floats, rows: Floats, change: Floats
) -> Floats:
    y, weights, slopes, change = loss.tables(y, weights, slopes, change)
    shares, change = _shares(y, weights, slopes), change - np.einsum("ki,ki->i", y, change)
    return (weights * shares * (change - np.einsum("ki,ki->i", shares, change))).ravel()


@loss_duality_terms.register
def _duality_terms(
    loss: Multinomial, y: Floats, weights: Floats, z: Floats, dual: Floats, scale: float
) -> float:
    shares = _shares(y, weights, scale * dual)
    if shares.min(initial=0.0) < -SLACK:
        return math.inf
    shares = np.maximum(shares, 0.0)
    return float(weights @ xlogy(shares, shares) - scale * (dual @ z))
