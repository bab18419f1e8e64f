"""The stages of a run: fit, cross-validate, compare and blend, saving each result as it comes."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from uqzoo.api.blend import Blend
from uqzoo.api.comparison import compare
from uqzoo.api.fit import Fit
from uqzoo.api.model import Model
from uqzoo.base.audience import Audience, current_audience, speaking_to
from uqzoo.base.errors import InputError, TrustWarning
from uqzoo.base.parallel import Executor, as_finished, executor_map
from uqzoo.base.progress import Progress
from uqzoo.findings import run
from uqzoo.posterior.fitting import continued
from uqzoo.tables import rules_to_record, write_table
from uqzoo.validation.grading import judge, store_verdict
from uqzoo.validation.holdout import held_out
from uqzoo.validation.loo_repair import repair, repaired_loo
from uqzoo.validation.refits import lightened
from uqzoo.workflow import effort
from uqzoo.workflow.assessment import Assessment
from uqzoo.workflow.conclusions import assess
from uqzoo.workflow.dask_cluster import is_lost
from uqzoo.workflow.failures import explain, stop_if_interrupted
from uqzoo.workflow.job import Sampling, Validation
from uqzoo.workflow.log import Log
from uqzoo.workflow.model_choice import Entry
from uqzoo.workflow.results_folder import ResultsFolder
from uqzoo.workflow.reuse import stale_results, why_not_reuse
from uqzoo.workflow.scoring import Scoring, as_rows
from uqzoo.workflow.training_rows import Training

#: About how many numbers a posterior keeps, unless the run is thorough.
_KEPT_VALUES = 200_000
#: The fewest folds for a model that has no LOO.
_FEWEST_FOLDS = 5


def _fit(model: Model, X: Any, y: Any, options: Mapping[str, Any], audience: Audience) -> Fit:
    """The audience is passed, since a worker does not inherit it."""
    with speaking_to(audience):
        return model.fit(X, y, **options)


@dataclass(kw_only=True)
class Run:
    """A run's fits and failures so far. A model that fails is left out."""

    folder: ResultsFolder | None
    training: Training
    sampling: Sampling
    validation: Validation
    scoring: Scoring
    entries: Mapping[str, Entry]
    title: str
    notes: list[str]
    executor: Executor | None
    log: Log
    fits: dict[str, Fit] = field(default_factory=dict)
    blend: Blend | None = None
    failures: dict[str, str] = field(default_factory=dict)
    reused: list[str] = field(default_factory=list)
    cut_short: list[str] = field(default_factory=list)
    unrepaired: list[str] = field(default_factory=list)

    def fit(self) -> None:
        """Reuse or fit each model, and say how they stand while others are still to come."""
        if self.folder is not None:
            self._take_over(self.folder)
        # Where LOO decides among several, sampling is continued only once it is known to matter.
        extend = self.validation.thorough or len(self.entries) == 1 or self.scoring.is_given
        wanted = [name for name in self.entries if name not in self.fits]
        for name, result in self._results(wanted, extend):
            with self._may_fail(name):
                self.fits[name] = self._thinned(result())
            if name in self.fits:
                self.fits[name] = self._saved(name, self.fits[name], aloud=True)
                self._score_first(name)
        self.fits = {name: self.fits[name] for name in self.entries if name in self.fits}

    def cross_validate(self) -> None:
        """Do each model's refits, from the best score down, and save them with it."""
        elpd = {
            name: repaired_loo(fit.posterior).scores.elpd.sum() for name, fit in self.fits.items()
        }
        for name in sorted(elpd, key=lambda name: -elpd[name]):
            with self._may_fail(name):
                self._finish(name)
            self.fits[name] = self._saved(name, self.fits[name])
            if name in self.failures:
                del self.fits[name]
        if self.cut_short or self.unrepaired:
            spared = run.effort_spared(self.cut_short, self.unrepaired)
            self.notes.append(spared.message)
            self.log.tell(spared)
            for name in self.fits.keys() & {*self.cut_short, *self.unrepaired}:
                self.fits[name] = self._saved(name, self.fits[name])

    def conclude(self) -> Assessment:
        """Compare the fits, and blend them."""
        table = compare(self.fits, **self.scoring.arguments)
        if (table["grade"] != "unusable").any() and len(self.fits) > 1:
            self._blend()
        weights = None if self.blend is None else self.blend.weights.to_dict()
        assessment = assess(table, self.fits, self.scoring, self.log, weights)
        if self.folder is not None:
            self.folder.save("comparison", partial(write_table, frames=as_rows(assessment.table)))
        return assessment

    def _take_over(self, folder: ResultsFolder) -> None:
        """Reuse the fits that are unchanged, and set aside the results that are now stale."""
        for name, entry in self.entries.items():
            if name not in folder.fits:
                continue
            fit = folder.fits[name]
            path = folder.path(name)
            thorough = self.validation.thorough
            reason = why_not_reuse(fit, self.training, entry.model, self.sampling, thorough)
            if reason:
                self.log.say(f"{path} is not reused: {reason}.")
            elif isinstance(fit, Fit):
                self.log.say(f"Reused {path}: the data, model and settings are unchanged.")
                self.fits[name] = fit
                self.reused.append(name)
        stale = stale_results(folder, self.entries, self.reused, self._noted())
        folder.set_aside([folder.path(name) for name in stale])

    def _results(self, names: list[str], extend: bool) -> Iterator[tuple[str, Callable[[], Fit]]]:
        """Each name, with a call that gives its fit. An executor's come as they finish."""
        progress = self.log.listener.progress
        options = {
            **vars(self.sampling),
            "extend": extend and self.sampling.extend,
            "fill_missing": self.training.impute,
            "progress": progress and self.executor is None,
        }
        arguments = (self.training.X, self.training.y, options, current_audience())
        models = {name: self.entries[name].model for name in names}
        if self.executor is None:
            for name, model in models.items():
                self.log.say(f"Fitting {name}: {model!r}")
                yield name, partial(_fit, model, *arguments)
        elif names:
            self.log.say(f"Fitting {', '.join(names)} on the cluster.")
            jobs = {self.executor.submit(_fit, models[name], *arguments): name for name in names}
            with Progress("Workers", progress).stage("fitting", len(jobs)) as step:
                for job in as_finished(jobs):
                    step()
                    yield jobs[job], job.result

    def _score_first(self, name: str) -> None:
        """Score a new fit well enough to rank it, and give the standing if others are to come."""
        fit = self.fits[name]
        with self._may_fail(name):
            if self.scoring.folds:
                self.log.say(f"Scoring {name} by {self.scoring.folds} folds.")
                fit.kfold(self.scoring.folds, **self.scoring.units, executor=self.executor)
            elif fit.method == "optimise":  # an optimum has no LOO
                folds = max(self.validation.refits or 0, _FEWEST_FOLDS)
                self.log.say(f"Scoring {name} by {folds} folds.")
                repair(fit.posterior, folds, self.executor)
            if len(self.fits) + len(self.failures) < len(self.entries):
                self.log.say(effort.so_far(self.fits, self.scoring))
        if name in self.failures:
            del self.fits[name]

    def _finish(self, name: str) -> None:
        """Spend on a fit whatever sampling and refits it deserves, and fix its grade."""
        if self.sampling.extend and effort.needs_more_draws(self.fits[name]):
            self._continue(name)
        fit = self.fits[name]
        if self.scoring.folds:
            fit.kfold(self.scoring.folds, **self.scoring.units, executor=self.executor)
        elif repaired_loo(fit.posterior).problems:
            self._repair(name, fit)
        if "drawn" in fit.memory:  # a fit that is reused with all its draws keeps them
            fit = self._thinned(fit)
            self.fits[name] = fit
        held = held_out(fit, **self.scoring.arguments)
        store_verdict(fit.posterior, judge(fit.model_average, held))

    def _continue(self, name: str) -> None:
        if not self.scoring.is_given and effort.cannot_win(name, self.fits):
            self.cut_short.append(name)
            return
        self.log.say(f"{name} could be the model to use, but needs a longer run.")
        fit = self.fits[name]
        longer = partial(continued, progress=self.log.listener.progress)
        [posterior] = executor_map(longer, [fit.posterior], self.executor)
        self.fits[name] = self._thinned(replace(fit, posterior=posterior))

    def _thinned(self, fit: Fit, values: int = _KEPT_VALUES) -> Fit:
        if self.validation.thorough:
            return fit
        return replace(fit, posterior=lightened(fit.posterior, values))

    def _repair(self, name: str, fit: Fit) -> None:
        refits = self.validation.refits
        thorough = self.validation.thorough
        state = repaired_loo(fit.posterior)
        sparing = refits is None and not (thorough or state.refits)
        if sparing and (state.slight or effort.cannot_win(name, self.fits)):
            self.unrepaired.append(name)
            return
        budget = effort.default_refits(name, fit.data, thorough) if refits is None else refits
        if not budget:
            if refits is None and self.validation.test is None:
                self.log.tell(run.repair_too_slow(name, len(fit.data)))
            return
        optimised = fit.posterior.settings.method == "optimise"
        task = f"Cross-validating {name}" if optimised else f"Repairing the LOO of {name}"
        self.log.say(f"{task}, with at most {budget} refits.")
        by_folds = budget > 1 and not state.slight and effort.has_kfold_rival(name, self.fits)
        try:
            repair(fit.posterior, budget, self.executor, by_folds)
        except InputError as error:
            self.log.tell(run.repair_refused(name, str(error)))

    def _blend(self) -> None:
        """The weights never come from the test rows, which could then not judge the blend."""
        with self._may_fail("blend"), warnings.catch_warnings():
            warnings.simplefilter("ignore", TrustWarning)  # its findings are logged below
            blend = effort.blend(self.fits, [*self.cut_short, *self.unrepaired], self.scoring)
        if "blend" in self.failures:
            return
        members = {
            name: fit if blend.weights[name] else self._thinned(fit, 0)
            for name, fit in blend.fits.items()
        }
        self.blend = self._saved("blend", replace(blend, fits=members), aloud=True)
        self.log.facts["blend"] = blend.weights.to_dict()
        for finding in blend.findings:
            if finding.code == "unusable_member":  # the comparison says so already
                continue
            self.log.note(
                finding.message if finding.severity == "note" else finding.problem, finding
            )

    def _saved[T: (Fit, Blend)](self, name: str, fit: T, *, aloud: bool = False) -> T:
        """The fit with the run noted in its annotations. It is written if there is a folder."""
        own = self.entries[name].annotations if name in self.entries else {}
        noted = {**self._noted(), "position": [*self.entries, "blend"].index(name)}
        columns = rules_to_record(self.training.rules)
        fit = replace(fit, annotations={**own, "columns": columns, "run": noted})
        if self.folder is not None:
            path = self.folder.save(name, fit.save)
            if aloud:
                self.log.say(f"Saved {path}")
        return fit

    def _noted(self) -> dict[str, Any]:
        """What each saved fit records of its run."""
        return {
            "data": self.training.digest,
            "seed": self.sampling.seed,
            "scoring": self.scoring.record(),
            "effort": {"refits": self.validation.refits, "thorough": self.validation.thorough},
            "title": self.title,
            "notes": list(self.notes),
            "count_copies": self.sampling.count_copies,
            "extend": self.sampling.extend,
            "failures": dict(self.failures),
        }

    @contextmanager
    def _may_fail(self, name: str) -> Iterator[None]:
        """Let one model fail without the others."""
        try:
            yield
        except Exception as error:
            stop_if_interrupted()
            if isinstance(error, OSError) or is_lost(error):
                raise
            self.failures[name] = explain(error)
            self.log.tell(run.model_failed(name, self.failures[name]))
        stop_if_interrupted()
