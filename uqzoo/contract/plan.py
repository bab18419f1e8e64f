"""How a model asks to be sampled or optimised."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class WarmUp:
    """Settings for chains that each warm up alone, and for optimisation.

    Attributes
    ----------
    held
        Variables that stay still for the first half of a chain's warm-up. A prior's scale that
        moves before the weights beneath it have settled can switch off what they had yet to learn.
    cheaper_data
        Values of the program's data under which its density is cheaper but not exact, such as a
        switch to single precision. NUTS itself never uses them.
    minibatch_data, minibatches
        Values under which it is estimated from one of so many parts of the rows, chosen at random.
    adam_steps, langevin_steps
        The steps for each round of a warm-up: of Adam on minibatches, and then on all the rows.
    """

    held: Sequence[str] = ()
    cheaper_data: Mapping[str, Any] = field(default_factory=dict)
    minibatch_data: Mapping[str, Any] = field(default_factory=dict)
    minibatches: int = 1
    adam_steps: int = 0
    langevin_steps: int = 100


@dataclass(frozen=True, kw_only=True)
class Redrawing:
    """Standard normal variables that `"optimise"` does not climb but keeps drawing, as in dropout.

    Attributes
    ----------
    names
        The variables.
    block
        The number of stratified draws that cover them evenly.
    batch
        The number of draws whose gradients make up one step.
    """

    names: Sequence[str] = ()
    block: int = 1
    batch: int = 1


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How a model asks to be sampled. A plan affects efficiency, never the posterior.

    Attributes
    ----------
    draws, tune, chains, max_depth, target_accept
        Defaults for NUTS.
    starts
        Places to start from, as values by variable name. Others begin at their prior's centre.
    geometry
        `"laplace"` whitens by the curvature at the mode. `"blocks"` whitens each of `blocks`
        given its amplitude. `"separate"` gives each chain a start and a warm-up of its own: for
        posteriors with many modes. Any other search climbs for `climb` steps. `"given"` keeps the
        program's own coordinates, and starts the chains at `starts`.
    marginalised
        Whether the function is integrated out, as in a GP regression. The parameters are then few
        and far from Gaussian, and each draw costs a factorisation. So pilot runs learn a transform
        for each parameter, and summaries of the function use few draws.
    warm_up, redrawing
        Settings for separate chains, and for optimisation.
    blocks
        Pairs of names: standard normal coefficients, and the scalar that multiplies them, if any.
    block_sizes
        By the name of such coefficients, the sizes of their stretches, if each has its own element
        of a vector of multipliers.
    integrated
        The variables that the program integrates out and `conditional_draws` gives, with their
        dimensions.
    signed
        By name, the usual sizes of scales that NUTS is to take on the whole real line, and not as
        logs. Their priors must be flat at zero.
    effect_sizes, has_slopes
        The number of coefficients in each random effect, and whether any are slopes. `planned` sets
        them.
    nuisance
        Variables that mean nothing one by one. Summaries leave them out, and convergence is judged
        on predictions in their place.
    pooled
        Variables beneath a hierarchy, whose priors are not power-scaled.
    unused
        Variables that predictions do not need. Refits do not keep them.
    extend
        Whether a default run that falls short of `health.ok` is worth continuing.
    predictive_draws
        Predictions use at most this many evenly spaced draws.
    loo_draws
        So does LOO, if each draw's terms are costly. None is all of them.
    without_gradient
        Values of the program's data under which its density stays exact, but skips its gradient.
        A marginalised model gives them if its gradient is costly enough to be worth emulating.
    needs_folds
        A clause that says why LOO would flatter this fit, if it would. A repair then uses K-fold.
    notes
        Sentences that a user should see, such as the use of an approximation.
    """

    draws: int = 1000
    tune: int = 300
    chains: int = 4
    max_depth: int = 10
    target_accept: float = 0.8
    starts: Sequence[Mapping[str, Any]] = ({},)
    geometry: Literal["laplace", "blocks", "separate", "given"] = "laplace"
    climb: int = 200
    marginalised: bool = False
    warm_up: WarmUp = field(default_factory=WarmUp)
    redrawing: Redrawing = field(default_factory=Redrawing)
    blocks: Sequence[tuple[str, str]] = ()
    block_sizes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    integrated: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    signed: Mapping[str, Any] = field(default_factory=dict)
    effect_sizes: Sequence[int] = ()
    has_slopes: bool = False
    nuisance: Sequence[str] = ()
    pooled: Sequence[str] = ()
    unused: Sequence[str] = ()
    extend: bool = True
    predictive_draws: int = 1000
    loo_draws: int | None = None
    without_gradient: Mapping[str, Any] = field(default_factory=dict)
    needs_folds: str = ""
    notes: Sequence[str] = ()
