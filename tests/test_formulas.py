"""Losses and penalties against slow, obvious versions of themselves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from distsparse.losses import LOSSES, Logistic
from distsparse.losses.base import expand_loss, loss_duality_terms, loss_prox
from distsparse.penalties import L1L2, ColumnSettings

ONE = np.ones(1)


def expand(loss, y, z):
    slope, curvature = np.empty(1), np.empty(1)
    return expand_loss(loss, y * ONE, ONE, z * ONE, slope, curvature)


@given(st.sampled_from([-1.0, 1.0]), st.floats(-690, 690))
def test_logistic_is_exact_to_rounding(y, z):
    expected = np.logaddexp(0, -y * z), -y * expit(-y * z), expit(z) * expit(-z)
    np.testing.assert_allclose(expand(Logistic(), y, z), expected, rtol=2e-13)


@pytest.mark.parametrize("name", ["squared", "logistic"])
@given(y=st.sampled_from([-1.0, 1.0]), z=st.floats(-30, 30), pull=st.floats(1e-4, 1e3))
def test_a_loss_agrees_with_its_derivatives_conjugate_and_prox(name, y, z, pull):
    loss = LOSSES[name]()
    value, slope, curvature = expand(loss, y, z)
    differences = np.subtract(expand(loss, y, z + 1e-5), expand(loss, y, z - 1e-5)) / 2e-5
    np.testing.assert_allclose([slope, curvature], differences[:2], atol=1e-7)
    assert 0 <= curvature <= loss.max_curvature * (1 + 1e-15)
    fenchel = value + loss_duality_terms(loss, y * ONE, ONE, z * ONE, slope * ONE, 1.0)
    assert fenchel == pytest.approx(0, abs=1e-12)
    moved = np.zeros(1)
    loss_prox(loss, y * ONE, ONE, z * ONE, pull * ONE, moved)
    assert expand(loss, y, moved[0])[1] == pytest.approx(pull * (z - moved[0]), abs=1e-9)


@given(
    l1_ratio=st.sampled_from([0.0, 0.3, 1.0]),
    factor=st.sampled_from([0.0, 0.5, 2.0]),
    bounds=st.sampled_from([(-4.0, 4.0), (0.0, 1.0), (0.2, 0.4), (-3.0, -1.0)]),
    target=st.floats(-5, 5),
    metric=st.floats(0.1, 10),
)
def test_elastic_net_against_a_grid_search(l1_ratio, factor, bounds, target, metric):
    settings = ColumnSettings(factor * ONE, 1.5 * ONE, bounds[0] * ONE, bounds[1] * ONE)
    penalty, grid = L1L2(l1_ratio).bind(settings).at(0.7), np.linspace(*bounds, 80_001)
    values = 0.7 * factor * (l1_ratio * abs(1.5 * grid) + (1 - l1_ratio) * (1.5 * grid) ** 2 / 2)
    nearest = grid[np.argmin(values + metric * (grid - target) ** 2 / 2)]
    assert penalty.value(grid[[123]]) == pytest.approx(values[123])
    assert penalty.prox(target * ONE, metric * ONE)[0] == pytest.approx(nearest, abs=1e-4)
    assert penalty.conjugate(target * ONE) == pytest.approx(max(target * grid - values), abs=1e-7)
