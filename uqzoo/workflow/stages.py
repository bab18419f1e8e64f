"""A run's fits: making or reusing each, saving it as it comes, and comparing and blending them."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, cast

import pandas as pd

from uqzoo.api.blend import Blend
from uqzoo.api.comparison import compare, verdict_in
from uqzoo.api.fit import Fit
from uqzoo.api.model import Model
from uqzoo.api.predictor import Predictor
from uqzoo.base.audience import Audience, current_audience, speaking_to
from uqzoo.base.deadline import OutOfTimeError, ending_within
from uqzoo.base.errors import TrustWarning
from uqzoo.base.parallel import Executor, as_finished
from uqzoo.base.progress import Progress
from uqzoo.findings import Finding, run
from uqzoo.models.additive.model import Additive
from uqzoo.models.linear.polynomial import Polynomial
from uqzoo.tables import rules_to_record, write_table
from uqzoo.validation.loo_repair import repair
from uqzoo.validation.refits import lightened
from uqzoo.workflow import effort
from uqzoo.workflow.assessment import Assessment
from uqzoo.workflow.blending import BLEND, blend_of, compared_with, is_recommended
from uqzoo.workflow.compiling_ahead import Ahead, compiling_ahead
from uqzoo.workflow.conclusions import assess
from uqzoo.workflow.costs import Effort
from uqzoo.workflow.dask_cluster import is_lost
from uqzoo.workflow.failures import explain, stop_if_interrupted
from uqzoo.workflow.formulas import slopes_of, with_slopes
from uqzoo.workflow.job import Sampling, Validation
from uqzoo.workflow.log import Log
from uqzoo.workflow.model_choice import Entry, with_degree, with_scale
from uqzoo.workflow.planning import Planner
from uqzoo.workflow.results_folder import ResultsFolder
from uqzoo.workflow.reuse import stale_results, why_not_reuse
from uqzoo.workflow.saved_fits import run_of
from uqzoo.workflow.scoring import Scoring, as_rows
from uqzoo.workflow.standing import Standing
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
    entries: dict[str, Entry]
    planner: Planner
    #: Whether the user named the models.
    named: bool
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
    #: The models that went without no longer run and no refit that they needed.
    finished: set[str] = field(default_factory=set)
    #: The time that each fit took.
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def to_come(self) -> list[str]:
        """The models that have yet to be fitted, in order."""
        given_up = [name for name, effort in self.planner.record.items() if effort is None]
        return [
            name for name in self.entries if name not in (*self.fits, *self.failures, *given_up)
        ]

    def fit(self) -> None:
        """Reuse or fit each model, and say how they stand while others are still to come."""
        standing = Standing(self.log)
        if self.folder is not None:
            self._take_over(self.folder)
        with self._compiling_ahead() as ahead:
            for name, result in self._results(ahead):
                with self.may_fail(name):
                    self._receive(name, result)
                    if name == "additive" and name in self.fits:
                        self._seek_slopes()
                    if self.to_come and name in self.fits:
                        standing.tell_scores(self.fits, effort.ranking(self.fits, self.scoring))
                if name in self.failures:
                    self.fits.pop(name, None)
                standing.tell_outlook(*self.planner.outlook(self.to_come))
        self.fits = {name: self.fits[name] for name in self.entries if name in self.fits}

    def note(self, finding: Finding) -> None:
        """Tell a finding now, and in the report."""
        self.notes.append(finding.message)
        self.log.tell(finding)

    def conclude(self) -> Assessment:
        """Compare the fits, and blend them. The blend is listed if it is the one to use."""
        table = compare(self.fits, **self.scoring.arguments)
        if (table["grade"] != "unusable").any() and len(self.fits) > 1:
            table = self._blend(table)
        weights = None if self.blend is None else self.blend.weights.to_dict()
        fits = self.compared(table)
        assessment = assess(table, fits, self.scoring, self.log, weights)
        if self.folder is not None:
            self.folder.save("comparison", partial(write_table, frames=as_rows(assessment.table)))
        return assessment

    def compared(self, table: pd.DataFrame) -> dict[str, Fit | Blend]:
        """The fits, with their blend if the comparison `table` has it."""
        if self.blend is None or BLEND not in table.index:
            return {**self.fits}
        return {**self.fits, BLEND: self.blend}

    def _take_over(self, folder: ResultsFolder) -> None:
        """Reuse the fits that are unchanged, and set aside the results that are now stale."""
        if folder.fits:
            self._choose_degree()
            self._choose_scale()
        reused = {}
        for name, entry in self.entries.items():
            if name not in folder.fits:
                continue
            fit = folder.fits[name]
            path = folder.path(name)
            spent = self._effort_to_reuse(name, fit)
            options = self._options(name, spent)
            thorough = self.validation.thorough
            slopes = fit.annotations.get("slopes") if fit and self._seeks_slopes(name) else None
            model = with_slopes(entry.model, slopes)[0] if slopes else entry.model
            reason = why_not_reuse(fit, self.training, model, options, thorough)
            if reason:
                self.log.say(f"{path} is not reused: {reason}.")
            elif isinstance(fit, Fit):
                self.log.say(f"Reused {path}: the data, model and settings are unchanged.")
                self.planner.record[name] = spent
                self.reused.append(name)
                reused[name] = fit
                if slopes:
                    self._add_slopes(slopes)
        stale = stale_results(folder, self.entries, self.reused, self._noted())
        folder.set_aside([folder.path(name) for name in stale])
        self.fits |= reused

    def _effort_to_reuse(self, name: str, fit: Predictor | None) -> Effort:
        """A run takes what its own budget bought before, and otherwise nothing but the best."""
        noted = run_of(fit) if fit is not None else {}
        if self.planner.budget is not None and noted.get("budget") == self.planner.budget:
            return replace(Effort(**noted["planned"]), may_continue=True, may_repair=True)
        return self.planner.without_budget(name) or Effort()

    def _choose_degree(self) -> None:
        """It waits for the polynomial's turn, so as not to delay the first answer."""
        entry = self.entries.get("polynomial")
        if entry is None or entry.degree_search is None:
            return
        with self.may_fail("polynomial"):
            entry, finding = with_degree(entry)
            self.entries["polynomial"] = entry
            if cast(Polynomial, entry.model).degree == 1 and not self.named:
                del self.entries["polynomial"]
                self.planner.withdraw("polynomial")
                finding = run.polynomial_is_linear(max(entry.annotations["degrees"]["degree"]))
            self.note(finding)

    def _choose_scale(self) -> None:
        """It waits for the time model's turn, as the degree does for the polynomial's."""
        entry = self.entries.get("timeseries")
        if entry is None or not entry.may_take_log:
            return
        self.log.say("Weighing the plain and the log scale for timeseries.")
        options = {key: getattr(self.sampling, key) for key in ("seed", "cores", "count_copies")}
        options["fill_missing"] = self.training.impute
        with self.may_fail("timeseries"):
            entry, finding = with_scale(entry, self.training, self.training.groups, options)
            self.entries["timeseries"] = entry
            if finding is not None:
                self.note(finding)

    def _seeks_slopes(self, name: str) -> bool:
        """A formula that the user wrote is left as it is."""
        return name == "additive" and cast(Additive, self.entries[name].model).formula is None

    def _seek_slopes(self) -> None:
        """Fit the additive model again, with any slopes by group that its held-out errors show."""
        name = "additive"
        if not (self._seeks_slopes(name) and (slopes := slopes_of(self.fits[name]))):
            return
        model = with_slopes(self.entries[name].model, slopes)[0]
        self.log.say(f"Fitting {name} again: {model!r}")
        planned = self.planner.record[name] or Effort()
        # If time runs out the first fit stays, and its grade names the slopes that it lacks.
        with suppress(OutOfTimeError), ending_within(self.planner.patience()):
            fit = self._scored(name, self._call(name, model, planned))
            self._add_slopes(slopes)
            self.fits[name] = self.saved(name, fit)

    def _add_slopes(self, slopes: Mapping[str, Any]) -> None:
        model, finding = with_slopes(self.entries["additive"].model, slopes)
        self.entries["additive"] = Entry(model, {"slopes": slopes})
        self.note(finding)

    def _options(self, name: str, planned: Effort) -> dict[str, Any]:
        """The keywords of a model's `fit`. The user's run lengths come before the plan's."""
        sampling = self.sampling
        wants_sampler = sampling.draws or sampling.tune or sampling.chains
        is_exact = self.entries[name].is_conjugate and not wants_sampler
        return {
            **vars(sampling),
            "method": sampling.method or ("exact" if is_exact else None),
            "max_rows": planned.max_rows,
            "draws": sampling.draws or planned.draws,
            "tune": sampling.tune or planned.tune,
            "chains": sampling.chains or planned.chains,
            "fill_missing": self.training.impute,
        }

    @property
    def _continues_at_once(self) -> bool:
        """Otherwise a short run is continued only once that is known to matter, and affordable."""
        return (self.validation.thorough or self.scoring.is_given) and not self.planner.is_timed

    def _calls(self) -> Iterator[tuple[str, Callable[[], Fit]]]:
        """Plan each model as its turn comes, and give the call that fits it."""
        for name in self.to_come:
            planned = self.planner.next(self.to_come[self.to_come.index(name) :])
            if planned is not None and name == "polynomial":
                self._choose_degree()
            if planned is not None and name == "timeseries":
                self._choose_scale()
            if name not in self.to_come or planned is None:
                continue
            yield name, self._call(name, self.entries[name].model, planned)

    def _call(self, name: str, model: Model, planned: Effort) -> Callable[[], Fit]:
        options = {
            **self._options(name, planned),
            "extend": self.sampling.extend and self._continues_at_once,
            "progress": self.log.listener.progress and self.executor is None,
        }
        return partial(_fit, model, self.training.X, self.training.y, options, current_audience())

    def _compiling_ahead(self) -> AbstractContextManager[Ahead]:
        """Compile on another core the later models that will be sampled here."""
        names = self.planner.outlook(self.to_come)[0] if self.executor is None else []
        sampled = [name for name in names[1:] if not self.entries[name].is_conjugate]
        models = [self.entries[name].model for name in (*names[:1], *sampled)]
        options = {"method": self.sampling.method, "fill_missing": self.training.impute}
        training = self.training
        return compiling_ahead(models, training.X, training.y, options, self.sampling.cores)

    def _results(self, ahead: Ahead) -> Iterator[tuple[str, Callable[[], Fit]]]:
        """Each name, with a call that gives its fit. An executor's come as they finish."""
        if self.executor is None:
            for name, call in self._calls():
                model = self.entries[name].model
                self.log.say(f"Fitting {name}: {model!r}")
                # A closed form compiles nothing, and must not be noted as if it had.
                is_exact = self._options(name, Effort())["method"] == "exact"
                yield name, call if is_exact else ahead.fitting(model)(call)
            return
        jobs = {self.executor.submit(call): name for name, call in self._calls()}
        if jobs:
            self.log.say(f"Fitting {', '.join(jobs.values())} on the cluster.")
        with Progress("Workers", self.log.listener.progress).stage("fitting", len(jobs)) as step:
            for job in as_finished(jobs):
                step()
                yield jobs[job], job.result

    def _receive(self, name: str, result: Callable[[], Fit]) -> None:
        """Wait for a fit, save it, and score it well enough to rank it."""
        try:
            # The first fit is always awaited, since there must be some answer.
            with ending_within(self.planner.patience() if self.fits else math.inf):
                self.fits[name] = self._scored(name, result)
        except OutOfTimeError:
            self.planner.record[name] = None

    def _scored(self, name: str, result: Callable[[], Fit]) -> Fit:
        start = time.monotonic()
        fit = result()
        self.seconds[name] = time.monotonic() - start
        fit = self.saved(name, self.thinned(fit), aloud=True)
        if self.scoring.folds:
            self.log.say(f"Scoring {name} by {self.scoring.folds} folds.")
            fit.kfold(self.scoring.folds, **self.scoring.units, executor=self.executor)
        elif fit.method == "optimise":  # an optimum has no LOO
            folds = max(self.validation.refits or 0, _FEWEST_FOLDS)
            self.log.say(f"Scoring {name} by {folds} folds.")
            repair(fit.posterior, folds, self.executor)
        return fit

    def thinned(self, fit: Fit, values: int = _KEPT_VALUES) -> Fit:
        """The fit with as few draws as its predictions need, unless the run is thorough."""
        if self.validation.thorough:
            return fit
        return replace(fit, posterior=lightened(fit.posterior, values))

    def _blend(self, table: pd.DataFrame) -> pd.DataFrame:
        """Make and save the blend. Return the comparison with it, if it wins, or else `table`."""
        with self.may_fail("blend"), warnings.catch_warnings():
            warnings.simplefilter("ignore", TrustWarning)  # its findings are logged below
            unfinished = [name for name in self.fits if name not in self.finished]
            blend = blend_of(self.fits, table, unfinished, self.scoring)
            with_blend = compared_with(self.fits, blend, self.scoring)
        if "blend" in self.failures:
            return table
        if with_blend is not None and self.scoring.is_given:
            blend = replace(blend, graded=verdict_in(with_blend, BLEND).findings)
        if is_recommended(with_blend):
            blend = replace(blend, best_single=table.attrs["best"])
        members = {
            name: fit if blend.weights[name] else self.thinned(fit, 0)
            for name, fit in blend.fits.items()
        }
        saved = self.saved("blend", replace(blend, fits=members), aloud=True)
        self.blend = replace(saved, fits=blend.fits)
        self.log.facts["blend"] = blend.weights.to_dict()
        for finding in blend.findings:
            if finding.code == "unusable_member":  # the comparison says so already
                continue
            self.log.note(
                finding.message if finding.severity == "note" else finding.problem, finding
            )
        return with_blend if is_recommended(with_blend) else table

    def saved[T: (Fit, Blend)](self, name: str, fit: T, *, aloud: bool = False) -> T:
        """The fit with the run noted in its annotations. It is written if there is a folder."""
        own = self.entries[name].annotations if name in self.entries else {}
        noted = {**self._noted(), "position": [*self.entries, "blend"].index(name)}
        if planned := self.planner.record.get(name):
            noted |= {"budget": self.planner.budget, "planned": asdict(planned)}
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
    def may_fail(self, name: str) -> Iterator[None]:
        """Let one model fail without the others."""
        try:
            yield
        except Exception as error:
            stop_if_interrupted()
            if isinstance(error, OSError) or is_lost(error):
                raise
            self.failures[name] = explain(error)
            if name in self.entries:
                self.planner.withdraw(name)
            self.log.tell(run.model_failed(name, self.failures[name]))
        stop_if_interrupted()
