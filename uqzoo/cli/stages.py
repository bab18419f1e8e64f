"""The stages of `run`: fit, score, blend and report, saving each result as it comes."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import uqzoo
from uqzoo.api.fit import Fit
from uqzoo.api.model import Model
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import InputError, TrustWarning, first_sentence, listed
from uqzoo.base.progress import Progress
from uqzoo.cli import effort, saved, zoo
from uqzoo.cli.cluster import Cluster, is_lost
from uqzoo.cli.exits import explain, stop_if_interrupted
from uqzoo.cli.flags import Sampling, Validation
from uqzoo.cli.output import Output
from uqzoo.cli.reading import Training
from uqzoo.cli.scoring import Scoring, as_rows, show_comparison
from uqzoo.tables import rules_to_record, write_table
from uqzoo.validation.grading import judge, settle
from uqzoo.validation.holdout import held_out
from uqzoo.validation.loo_repair import repair, repaired_loo
from uqzoo.validation.refits import lightened

#: About how many numbers a saved posterior holds, unless the run is thorough.
_KEPT_VALUES = 200_000


def _fit(model: Model, X: Any, y: Any, options: Mapping[str, Any], progress: bool) -> Fit:
    return model.fit(X, y, **options, progress=progress)


@dataclass
class Run:
    """A run's fits, failures and files so far. A model that fails is left out."""

    folder: Path
    training: Training
    sampling: Sampling
    validation: Validation
    entries: Mapping[str, zoo.Entry]
    noted: Mapping[str, Any]
    cluster: Cluster | None
    output: Output
    fits: dict[str, Fit] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    reused: list[str] = field(default_factory=list)
    cut_short: list[str] = field(default_factory=list)
    unrepaired: list[str] = field(default_factory=list)
    files: dict[str, Path] = field(default_factory=dict)

    def fit(self, earlier: Mapping[str, Predictor | None], scoring: Scoring) -> None:
        """Reuse or fit each model, and say how they stand while others are still to come."""
        for name, entry in self.entries.items():
            if name not in earlier:
                continue
            fit = earlier[name]
            path = self.folder / f"{name}.nc"
            reason = saved.why_not_reuse(fit, self.training, entry.model, self.sampling)
            if not reason and self.validation.thorough and isinstance(fit, Fit):
                reason = "it was saved without --thorough" * ("drawn" in fit.memory)
            if reason:
                self.output.say(f"{path} will be replaced: {reason}.")
            elif isinstance(fit, Fit):
                self.output.say(f"Reused {path}: the data, model and settings are unchanged.")
                self.fits[name] = fit
                self.reused.append(name)
        # Where LOO decides among several, a run is continued only once it is known to matter.
        extend = self.validation.thorough or len(self.entries) == 1 or scoring.is_given
        for name, result in self._results([n for n in self.entries if n not in self.fits], extend):
            with self._alone(name):
                self.fits[name] = self._light(result())
            if name in self.fits:
                self._save(name, self.fits[name])
                self.output.say(f"Saved {self.files[name]}")
                self._glance(name, scoring)
        self.fits = {name: self.fits[name] for name in self.entries if name in self.fits}

    def _results(self, names: list[str], extend: bool) -> Iterator[tuple[str, Callable[[], Fit]]]:
        """Each name, with a call that gives its fit. A cluster's come as they finish."""
        options = {**vars(self.sampling), "extend": extend, "fill_missing": self.training.fill}
        rest = (self.training.X, self.training.y, options)
        if self.cluster is None:
            for name in names:
                model = self.entries[name].model
                self.output.say(f"Fitting {name}: {model!r}")
                yield name, partial(_fit, model, *rest, self.output.progress)
        elif names:
            self.output.say(f"Fitting {', '.join(names)} on the cluster.")
            jobs = {
                self.cluster.submit(_fit, self.entries[n].model, *rest, False): n for n in names
            }
            with Progress("Dask", self.output.progress).stage("fitting", len(jobs)) as step:
                for job in as_completed(jobs):
                    step()
                    yield jobs[job], job.result

    def _glance(self, name: str, scoring: Scoring) -> None:
        with self._alone(name):
            if scoring.folds:
                self.output.say(f"Scoring {name} by {scoring.folds} folds.")
                self.fits[name].kfold(scoring.folds, **scoring.units, executor=self.cluster)
            elif self.fits[name].method == "optimise":  # it has no other score
                folds = max(self.validation.refits or 0, 5)
                self.output.say(f"Scoring {name} by {folds} folds.")
                repair(self.fits[name].posterior, folds, self.cluster)
            if len(self.fits) + len(self.failures) < len(self.entries):
                self.output.say(effort.so_far(self.fits, scoring))
        if name in self.failures:
            del self.fits[name]

    def cross_validate(self, scoring: Scoring) -> None:
        """Do each model's refits, from the best score down, and save them with it."""
        order = sorted(
            self.fits, key=lambda n: -repaired_loo(self.fits[n].posterior).scores.elpd.sum()
        )
        for name in order:
            with self._alone(name):
                if effort.is_cut_short(self.fits[name]):
                    self._continue(name, scoring)
                fit = self.fits[name]
                if scoring.folds:
                    fit.kfold(scoring.folds, **scoring.units, executor=self.cluster)
                elif repaired_loo(fit.posterior).problems:
                    self._repair(name, fit)
                if "drawn" in fit.memory:  # a fit that is reused whole stays whole
                    self.fits[name] = fit = self._light(fit)
                settle(fit.posterior, judge(fit.model_average, held_out(fit, **scoring.arguments)))
            self._save(name, self.fits.pop(name) if name in self.failures else self.fits[name])
        if note := effort.spared(self.cut_short, self.unrepaired):
            self.noted["notes"].append(note)
            self.output.note(note)
            for name in self.fits.keys() & {*self.cut_short, *self.unrepaired}:
                self._save(name, self.fits[name])

    def _continue(self, name: str, scoring: Scoring) -> None:
        if not scoring.is_given and effort.is_outdone(name, self.fits):
            self.cut_short.append(name)
            return
        self.output.say(f"{name} could be the model to use, but needs a longer run.")
        [(_, result)] = self._results([name], extend=True)
        self.fits[name] = self._light(result())

    def _light(self, fit: Fit, values: int = _KEPT_VALUES) -> Fit:
        thorough = self.validation.thorough
        return fit if thorough else replace(fit, posterior=lightened(fit.posterior, values))

    def _repair(self, name: str, fit: Fit) -> None:
        refits = self.validation.refits
        state = repaired_loo(fit.posterior)
        sparing = refits is None and not (self.validation.thorough or state.refits)
        if sparing and (state.slight or effort.is_outdone(name, self.fits)):
            self.unrepaired.append(name)
            return
        budget = effort.default_refits(name, fit.data) if refits is None else refits
        budget = budget or 5 * (refits is None and self.validation.thorough)
        if budget:
            optimised = fit.posterior.settings.method == "optimise"
            task = f"Cross-validating {name}" if optimised else f"Repairing the LOO of {name}"
            self.output.say(f"{task}, with at most {budget} refits.")
            by_folds = budget > 1 and not state.slight and effort.has_folded_rival(name, self.fits)
            try:
                repair(fit.posterior, budget, self.cluster, by_folds)
            except InputError as error:
                self.output.warn(f"The LOO of {name} was not repaired. {error}")
        elif refits is None and self.validation.test is None:
            self.output.warn(
                f"The LOO of {name} needs repair, but refits are slow on {len(fit.data):,} rows. "
                "Pass --refits 5 to spend them, or score on a --test table."
            )

    def conclude(self, scoring: Scoring) -> None:
        """Write the comparison, the blend and the report."""
        table = uqzoo.compare(self.fits, **scoring.arguments)
        write_table(self.folder / "comparison.csv", as_rows(table))
        self.files["comparison"] = self.folder / "comparison.csv"
        if (table["grade"] != "unusable").any() and len(self.fits) > 1:
            self._blend(scoring)
        show_comparison(table, self.fits, scoring, self.output, self.output.results.get("blend"))
        uqzoo.report(
            self.fits,
            self.folder / "report.html",
            **scoring.arguments,
            title=self.noted["title"],
            failures=self.failures,
            notes=self.noted["notes"],
            progress=self.output.progress,
            brief=not self.validation.thorough,
        )
        self.files["report"] = self.folder / "report.html"

    def _blend(self, scoring: Scoring) -> None:
        """The weights never come from the test rows, which could then not judge the blend."""
        with self._alone("blend"), warnings.catch_warnings():
            warnings.simplefilter("ignore", TrustWarning)  # its doubts are given below
            blend = effort.blend(self.fits, [*self.cut_short, *self.unrepaired], scoring)
        if "blend" not in self.failures:
            idle = {n: self._light(f, 0) for n, f in blend.fits.items() if not blend.weights[n]}
            self._save("blend", replace(blend, fits={**blend.fits, **idle}))
            self.output.results["blend"] = blend.weights.to_dict()
            self.output.say(f"Saved {self.files['blend']}")
            self.output.note(*map(first_sentence, blend.doubts))
            self.output.note(*(note for note in blend.notes if "unusable" not in note))

    def warn_of_leftovers(self, earlier: Mapping[str, Predictor | None]) -> None:
        """Nothing is ever deleted, so say what an earlier run has left."""
        names = [f"{name}.nc" for name in earlier if name not in self.files]
        names += [
            name
            for name in ("comparison.csv", "report.html")
            if not self.fits and (self.folder / name).exists()
        ]
        if names:
            self.output.warn(
                f"{self.folder} also holds {listed(sorted(names))} from before this run. Delete "
                "them if they are out of date."
            )

    def _save(self, name: str, fit: Any) -> None:
        order = [*self.entries, "blend"]
        annotations = {
            **(self.entries[name].annotations if name in self.entries else {}),
            "columns": rules_to_record(self.training.rules),
            "run": {**self.noted, "failures": dict(self.failures), "position": order.index(name)},
        }
        fit = replace(fit, annotations=annotations)
        fit.save(self.folder / f"{name}.nc")
        self.files[name] = self.folder / f"{name}.nc"
        if name in self.fits:
            self.fits[name] = fit

    @contextmanager
    def _alone(self, name: str) -> Iterator[None]:
        """Let one model fail without the others."""
        try:
            yield
        except Exception as error:
            stop_if_interrupted()
            if isinstance(error, OSError) or is_lost(error):
                raise
            self.failures[name] = explain(error)[0]
            self.output.warn(f"{name} failed, and is left out. {self.failures[name]}")
        stop_if_interrupted()
