"""One contract for every penalty's prox."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structured import PENALTIES, P
from structured_oracles import minimise, penalty_of

from distsparse import penalties
from distsparse.penalties.chain import chain_prox
from distsparse.penalties.columns import DataColumns

EVERY = PENALTIES | {"scad": penalties.SCAD(), "mcp": penalties.MCP(1.5), "lq": penalties.Lq(0.4)}


def test_no_penalty_is_left_out():
    assert {type(each) for each in EVERY.values()} == {k for k, _ in penalties.PENALTIES.values()}


@pytest.mark.parametrize("name", EVERY)
@settings(max_examples=8)
@given(seed=st.integers(0, 2**16), alpha=st.sampled_from([0.01, 0.3, 5.0]), signs=st.booleans())
def test_a_prox_minimises_what_it_should(name, seed, alpha, signs):
    rng, given_penalty = np.random.default_rng(seed), EVERY[name]
    resolved, outputs = given_penalty.for_data(DataColumns(P)), 1 + 2 * given_penalty.joins_outputs
    sources = np.arange(P) if resolved.sources() is None else resolved.sources()
    factor, scale = rng.uniform(0.5, 2, (2, P)) * [rng.random(P) > 0.1, np.ones(P)]
    own = [each[sources].repeat(outputs) for each in (factor, scale)]
    count, lowest = own[0].size, 0.0 if signs and given_penalty.bounds != "none" else -np.inf
    limits = np.full(count, lowest), np.full(count, np.inf)
    places = np.arange(sources.size).repeat(outputs)
    penalty = resolved.bind(penalties.ColumnSettings(*own, *limits, places, outputs)).at(alpha)
    target, metric = rng.normal(0, 2, count), penalty.metric(rng.uniform(0.2, 5, count))

    def cost(coef):
        return penalty.value(coef) + metric @ (coef - target) ** 2 / 2

    found = penalty.prox(kept := target.copy(), metric)
    np.testing.assert_array_equal(kept, target)
    np.testing.assert_array_equal(penalty.clip(found), found)
    assert found.min() >= lowest and not penalty.prox(0 * target, metric).any()
    rivals = [found + size * rng.standard_normal(count) for size in np.geomspace(1e-6, 1, 30)]
    rivals += [np.where(np.arange(count) == j, w, found) for j in range(count) for w in (0, target)]
    assert cost(found) <= min(cost(penalty.clip(rival)) for rival in rivals) * (1 + 1e-12)

    if given_penalty.convex and name != "latent":  # whose prox is that of its parts' groups
        coef = cp.Variable((P, outputs))
        value, constraints = penalty_of(given_penalty, coef, factor, scale)
        distance = metric @ cp.square(coef.flatten("C") - target) / 2
        best = minimise(alpha * value + distance, constraints + [coef >= 0] * (lowest == 0))
        assert cost(found) == pytest.approx(best, rel=1e-7, abs=1e-9)


@given(seed=st.integers(0, 2**16), length=st.integers(1, 300), size=st.floats(1e-3, 1e3))
def test_the_chain_prox_meets_its_optimality_conditions(seed, length, size):
    rng = np.random.default_rng(seed)
    target, metric = rng.integers(-3, 4, length) + 1e3, rng.uniform(0.1, 10, length)
    radii = size * rng.integers(0, 3, length - 1)
    x = chain_prox(target, metric, radii)
    flows, jumps = np.cumsum(metric * (x - target)), np.diff(x)
    assert abs(flows[-1]) < 1e-7 and (abs(flows[:-1]) <= radii + 1e-7).all()
    moved = abs(jumps) > 1e-9
    np.testing.assert_allclose(flows[:-1][moved], (np.sign(jumps) * radii)[moved], atol=1e-7)
