"""The Bayesian nonparametric ensemble (Liu, Paisley, Kioumourtzoglou and Coull, 2019)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from uqzoo.base.arrays import Array, Draws, correlated_normal, count, even_scores, resample
from uqzoo.base.errors import InputError
from uqzoo.contract import terms as shared
from uqzoo.contract.plan import Plan
from uqzoo.contract.priors import Prior, override, variables
from uqzoo.data.rows import Data, Rows
from uqzoo.families import COUNTED, likelihood_of
from uqzoo.models.bne import state as bne_state
from uqzoo.models.bne.basis import Basis
from uqzoo.models.bne.warp import Warped
from uqzoo.models.gp import residual_variance
from uqzoo.models.gp.prediction import check_joint_rows
from uqzoo.models.observed import Observed
from uqzoo.predictive.families import Normal

if TYPE_CHECKING:
    import pymc as pm

_WARP = ("scale_amplitude", "drift_amplitude", "shape_amplitude")
_STRAIN = ("spread_weight", "sparsity_weight")


@dataclass(frozen=True, repr=False)
class BNE(Observed):
    """An ensemble of members fₖ, with a GP for its bias and a learnt noise distribution.

        μ(x)     = β₀ + Σ βₖ fₖ(x) + δ(x),      δ a zero-mean GP
        z        = (y - μ(x)) / (σ exp h(x)),    h a GP, plus two signs of strain
        F(y | x) = Φ(Tₓ(z)),                     Tₓ' = Σⱼ exp(gⱼ(x)) Bⱼ, and Tₓ(0) = 0

    g is a GP across eight slopes, with one part shared by all x and one that drifts slowly. With
    h = g = 0 the noise is Gaussian. The paper keeps its G monotone with constraints; this warp is
    monotone by construction, and has an exact density. μ is the median of y.

    With three members or more, δ also lets their weights change with x.

    Three nested models are fitted: `"weights"`, `"delta"` and `"full"`. The differences between
    their epistemic parts are the structural terms of `decompose`. The GPs' amplitudes are sampled.
    Their lengthscales come from a pilot fit, so doubt about those is left out.

    Members' predictions should be out of sample: a member that has seen the training rows looks
    better than it is, and takes too much weight.

    Parameters
    ----------
    members
        The columns of X that are predictions of y, as names or patterns such as `"pred_*"`. The
        other columns are the inputs of δ and G; if there are none, the members are. With no
        `members`, the inputs themselves stand in.
    delta, warp
        Whether to include δ, and G. Without both, this is the classic ensemble.
    transform, censored_column, censoring, bounds, resolution
        See `models.observed.Observed`. Members are transformed as y is.
    effects, places
        Columns of groups, and a longitude and a latitude. See `models.observed.Observed`.
    priors
        For `weights`, `level` (μ at the average members), `noise_sd`, `delta_amplitude`,
        `scale_amplitude`, `shape_amplitude`, `drift_amplitude`, and the weights in h of the
        members' spread and the data's sparsity, `spread_weight` and `sparsity_weight`; and fixed
        values for `delta_lengthscale` and `scale_lengthscale`.
    """

    members: Sequence[str] | str | None = None
    delta: bool = True
    warp: bool = True

    has_latent: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.noise != "gaussian":
            other = "transform='sqrt' and resolution=1" if self.noise in COUNTED else "warp=True"
            raise InputError(
                f"The BNE learns the shape of its noise, so it takes no noise={self.noise!r}. "
                f"Leave that out, and use {other}."
            )
        if self.members is not None:
            names = [self.members] if isinstance(self.members, str) else list(self.members)
            if not names:
                raise InputError("members is empty. Name some columns, or leave it out.")
            object.__setattr__(self, "members", tuple(str(name) for name in names))

    def program(self, data: Data) -> "pm.Model":
        import pymc as pm
        import pytensor.tensor as pt

        from uqzoo.models.bne import likelihood, terms

        state = data.state
        members = bne_state.member_values(data, state, data)
        names = [data.schema.features[index] for index in state["members"]]

        with pm.Model(coords={"obs": range(len(data)), "member": names}) as program:
            given = variables(self._priors(data), {"weights": "member"})
            given |= shared.variables(data, self.priors)
            centre = pm.Data("member_centre", state["member_centre"])
            pm.Deterministic("intercept", given["level"] - pt.dot(centre, given["weights"]))
            median = given["level"] + pt.dot(pm.Data("members", members) - centre, given["weights"])

            if self.delta:
                median += terms.delta(data, given)
            if not self.warp:
                likelihood_of(data).observe(data, median, given)
            else:
                likelihood.observe_warped(data, median, *terms.noise_shape(data, given), given)
        return program

    def _priors(self, data: Data) -> dict[str, Any]:
        state = data.state
        residual = float(data.state["residual_sd"])
        defaults = {
            "level": Prior("Normal", mu=data.schema.y_centre, sigma=data.schema.y_scale),
            "weights": Prior("Normal", mu=state["weight_mean"], sigma=state["weight_sd"]),
            "noise_sd": Prior("LogNormal", mu=np.log(residual / 2), sigma=1.5),
            "delta_amplitude": Prior(
                "HalfNormal", sigma=1.5 * max(residual, float(state["pilot_amplitude"]))
            ),
            "scale_amplitude": Prior("HalfNormal", sigma=1),
            "drift_amplitude": 0.5 if state["fixes_drift"] else Prior("HalfNormal", sigma=0.5),
            "shape_amplitude": Prior("HalfNormal", sigma=0.75),
            "spread_weight": Prior("Normal", mu=0, sigma=0.5),
            "sparsity_weight": Prior("Normal", mu=0, sigma=1),
        }
        priors = override(defaults | dict.fromkeys(bne_state.LENGTHSCALES, 1.0), self.priors)
        unused = {*bne_state.LENGTHSCALES, *(() if self.warp else _WARP)}
        unused |= {
            *(() if self.delta else ["delta_amplitude"]),
            *(() if self.warp and state["uses_strain"] else _STRAIN),
        }
        return {name: prior for name, prior in priors.items() if name not in unused}

    def prepare(self, data: Data) -> Mapping[str, Array]:
        return bne_state.learn(self.members, self.priors, data)

    def prepare_again(self, data: Data) -> Mapping[str, Array]:
        state = self.prepare(data)
        return {k: v for k, v in state.items() if k != "follows_noise" or k in data.state}

    def unmixes(self) -> bool:
        return self.members is None and not set(bne_state.LENGTHSCALES) & set(self.priors)

    def plan(self, data: Data) -> Plan:
        state = data.state
        start = {
            "level": state["stack"][0],
            "weights": state["stack"][1:],
            "noise_sd": state["pilot_noise" if self.delta else "residual_sd"],
            "delta_amplitude": state["pilot_amplitude"],
            "delta_raw": state["delta_start"],
            **dict.fromkeys(_WARP, 0.3),
            **{
                name: state[name]
                for name in ("effect_sd", "effect_raw")
                if name in state and self.delta
            },
        }
        parts = ["delta"] * self.delta + ["scale", "drift", "shape"] * self.warp
        large = len(data) > 5000 or len(state["delta_start"]) > 200
        missed = state["delta_missed"] * (state["pilot_amplitude"] / state["pilot_noise"]) ** 2
        notes = []
        coarse = self.delta and missed > 0.1 and not state.get("sites_pooled")
        if coarse:
            notes.append(
                f"δ uses a basis of {len(state['delta_start'])} functions, and books finer "
                "detail as noise. An exact GP may find less noise."
            )
        if self.delta and state["weights_vary"]:
            notes.append("δ lets the members' weights change with x. `weights` are their averages.")
        return Plan(
            starts=[start],
            geometry="blocks" if parts else "laplace",
            blocks=[(f"{part}_raw", f"{part}_amplitude") for part in parts],
            nuisance=[f"{part}_raw" for part in parts],
            draws=1000 if self.warp and not large else 500,
            tune=200 if self.warp and not large else 100,
            max_depth=8,
            target_accept=0.9 if self.warp and not large else 0.8,
            predictive_draws=600,
            needs_folds="δ's basis leaves more doubt at new rows than at training rows"
            if coarse and self.warp and "follows_noise" not in state
            else "",
            notes=notes,
        )

    def components(self, data: Data, draws: Draws, rows: Rows) -> Normal | Warped:
        return self._components(data, draws, rows, add_back=True)

    def loo_components(self, data: Data, draws: Draws, index: Array) -> Normal | Warped:
        return self._components(data, draws, data.take(index), add_back=False)

    def joint_parts(
        self, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
    ) -> tuple[Normal | Warped, Draws]:
        check_joint_rows(rows)
        draws = resample(draws, size, rng)
        parts = self._components(data, draws, rows, add_back=False)
        if not self.delta:
            return parts, draws
        basis = Basis(data.state, "delta")
        places = bne_state.delta_rows(data, data.state, rows)
        missed = residual_variance.excess_covariance(
            basis.missed_jointly(places), basis.typical_missed
        )
        extra = draws["delta_amplitude"] * correlated_normal(missed, size, rng)
        if isinstance(parts, Warped):
            extra *= _local_share(data.state, places, np.diag(missed), parts.scale)
        return replace(parts, loc=parts.loc + extra), draws

    def _components(self, data: Data, draws: Draws, rows: Rows, add_back: bool) -> Normal | Warped:
        state = data.state
        z = rows.z[:, data.state["inputs"]]
        members = bne_state.member_values(data, state, rows)

        def process(name: str, at: Array, centre: Any = 0.0) -> tuple[Array, Array, Array]:
            """A GP's basis, its value, and the sd that the basis misses, at unit amplitude."""
            basis = Basis(state, name)
            amplitude = draws[f"{name}_amplitude"]
            values = basis(at)
            missed = residual_variance.excess_sd(basis.missed(at, values), basis.typical_missed)
            value = (values - centre) @ draws[f"{name}_raw"].T * amplitude
            return values - centre, value, add_back * missed

        median = draws["level"] + (members - state["member_centre"]) @ draws["weights"].T
        places = bne_state.delta_rows(data, state, rows)
        delta, doubt = np.zeros((2, 1, 1))
        if self.delta:
            _, delta, excess = process("delta", places)
            doubt = np.outer(excess, draws["delta_amplitude"])
        if not self.warp:
            return Normal(median + delta, draws["noise_sd"], doubt**2)

        scores = even_scores(count(draws), 2)
        basis, h, h_doubt = process("scale", z, state["scale_centre"])
        for name, sign in bne_state.strain(state, members, z).items():
            h += np.outer(sign, draws[name])
        drift = draws["drift_amplitude"][:, None, None] * draws["drift_raw"] @ state["knot_modes"].T
        g = np.tensordot(basis[:, : state["drift_size"]], drift, (1, 1))
        g += draws["shape_amplitude"][:, None] * draws["shape_raw"] @ state["knot_modes"].T
        scale = draws["noise_sd"] * np.exp(
            h + np.outer(h_doubt, draws["scale_amplitude"]) * scores[:, 1]
        )
        if self.delta and add_back:
            doubt = doubt * _local_share(state, places, excess**2, draws["noise_sd"] * np.exp(h))
        return Warped(
            median + delta + doubt * scores[:, 0], scale, np.exp(np.clip(g, -15, 15, g), g)
        )

    def member_columns(self, data: Data) -> list[str]:
        return [data.schema.features[i] for i in data.state["members"]] if self.members else []

    def nested_models(self) -> Mapping[str, Self]:
        nested = {
            "weights": replace(self, delta=False, warp=False),
            "delta": replace(self, warp=False),
        }
        return dict(list(nested.items())[: self.delta + self.warp])

    def split_epistemic(self, epistemic: Mapping[str, Array]) -> Mapping[str, Array]:
        full = epistemic["full"]
        parametric = epistemic.get("weights", full)
        with_delta = epistemic.get("delta", full if self.delta else parametric)
        return {
            "parametric": parametric,
            "structural_mean": with_delta - parametric,
            "structural_shape": full - with_delta,
            "structural": full - parametric,
        }


def _local_share(state: Mapping[str, Array], places: Array, excess: Array, noise: Array) -> Any:
    """The factor on the sd that is added back for δ's basis, as rows x draws.

    What the basis misses at the training rows is part of their `noise`. So where G finds that to be
    small, so is the detail that is missed nearby. As the `excess` variance nears the prior's whole,
    the data have no say, and the factor goes to one. Fits from format 1 have no such factor.
    """
    if "follows_noise" not in state:
        return 1.0
    far = np.minimum(excess / Basis(state, "delta").variance(places), 1.0)[:, None]
    return np.sqrt(far + (1 - far) * (noise / state["pilot_noise"]) ** 2)
