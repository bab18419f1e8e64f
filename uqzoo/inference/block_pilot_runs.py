"""Short runs of NUTS from which block whitening learns its coordinates."""

from dataclasses import replace

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.contract.plan import Plan
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.optimisation import require_finite
from uqzoo.inference.reparameterisation import whitening
from uqzoo.inference.reparameterisation.block_whitening import BlockWhitened, Layout
from uqzoo.inference.samplers.nuts import Sampler

_ROUNDS = 3


def whiten_blocks(
    density: Density,
    plan: Plan,
    start: Array,
    sampler: Sampler,
    chains: int,
    rng: np.random.Generator,
) -> tuple[BlockWhitened, list[Array]]:
    """Learn the coordinates in rounds of short runs, and give a start in them for each chain.

    Pilot draws are used, since the mode understates the noise and overstates the prior scales.
    """
    require_finite(density(start)[0])
    layout = Layout(density, plan, start)
    pilot = replace(sampler, draws=12, tune=30, max_depth=6)
    space = BlockWhitened(layout, start[None], sampler.cores)
    starts = [whitening.jittered(space, space.backward(start), rng) for _ in range(chains)]
    for number in range(_ROUNDS):
        run = pilot.run(space, starts, rng, f"pilot run {number + 1} of {_ROUNDS}")
        points = np.array([[space.forward(v)[0] for v in chain] for chain in run.points])
        pooled = points.reshape(-1, density.size)
        space = BlockWhitened(layout, pooled, sampler.cores, space.precision)
        starts = [space.backward(point) for point in points[:, -1]]
    return space, starts
