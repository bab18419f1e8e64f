"""What a run does once every model is fitted: longer runs and refits, where they could matter."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from uqzoo.base.deadline import OutOfTimeError, ending_within
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import executor_map
from uqzoo.findings import run as findings
from uqzoo.posterior.fitting import continued
from uqzoo.validation.grading import judge, store_verdict
from uqzoo.validation.holdout import held_out
from uqzoo.validation.loo_repair import repair, repaired_loo
from uqzoo.workflow import effort
from uqzoo.workflow.stages import Run

#: What a refit takes, as a share of the fit's time.
_REFIT = 0.4


@dataclass(frozen=True)
class Finishing:
    """Spends on each fit of a `run` whatever it deserves, and fixes its grade."""

    run: Run

    def finish_all(self) -> None:
        """Go from the best score down, and save each fit with its refits."""
        run = self.run
        elpd = {
            name: repaired_loo(fit.posterior).scores.elpd.mean() for name, fit in run.fits.items()
        }
        for name in sorted(elpd, key=lambda name: -elpd[name]):
            with run.may_fail(name):
                self._finish(name)
            run.fits[name] = run.saved(name, run.fits[name])
            if name in run.failures:
                del run.fits[name]
        if run.cut_short or run.unrepaired:
            run.note(findings.effort_spared(run.cut_short, run.unrepaired))
            for name in run.fits.keys() & {*run.cut_short, *run.unrepaired}:
                run.fits[name] = run.saved(name, run.fits[name])

    def _finish(self, name: str) -> None:
        run = self.run
        if run.sampling.extend and effort.needs_more_draws(run.fits[name]):
            self._continue(name)
        fit = run.fits[name]
        if run.scoring.folds:
            fit.kfold(run.scoring.folds, **run.scoring.units, executor=run.executor)
        elif repaired_loo(fit.posterior).problems:
            self._repair(name)
        if "drawn" in fit.memory:  # a fit that is reused with all its draws keeps them
            fit = run.thinned(fit)
            run.fits[name] = fit
        held = held_out(fit, **run.scoring.arguments)
        store_verdict(fit.posterior, judge(fit.model_average, held))
        planned = run.planner.given[name]
        is_spared = name in (*run.cut_short, *run.unrepaired)
        if planned.may_continue and planned.may_repair and not is_spared:
            run.finished.add(name)

    def _continue(self, name: str) -> None:
        run = self.run
        if not run.scoring.is_given and effort.cannot_win(name, run.fits):
            run.cut_short.append(name)
            return
        if not run.planner.allows(name, "may_continue", run.seconds.get(name, 0.0)):
            return
        run.log.say(f"{name} could be the model to use, but needs a longer run.")
        fit = run.fits[name]
        longer = partial(continued, progress=run.log.listener.progress)
        with self._in_time(name, "may_continue"):
            [posterior] = executor_map(longer, [fit.posterior], run.executor)
            if run.scoring.folds:  # its folds were sampled apart from it, and still hold
                posterior.memory["refits"] = fit.memory.get("refits", {})
            run.fits[name] = run.thinned(replace(fit, posterior=posterior))

    def _repair(self, name: str) -> None:
        run = self.run
        fit = run.fits[name]
        given = run.validation.refits
        state = repaired_loo(fit.posterior)
        sparing = given is None and not (run.validation.thorough or state.refits)
        if sparing and (state.slight or effort.cannot_win(name, run.fits)):
            run.unrepaired.append(name)
            return
        refits = effort.default_refits(name, fit) if given is None else given
        seconds = _REFIT * refits * run.seconds.get(name, 0.0)
        if not (refits and run.planner.allows(name, "may_repair", seconds)):
            return
        optimised = fit.posterior.settings.method == "optimise"
        task = f"Cross-validating {name}" if optimised else f"Repairing the LOO of {name}"
        run.log.say(f"{task}, with at most {refits} refits.")
        by_folds = refits > 1 and not state.slight and effort.has_kfold_rival(name, run.fits)
        try:
            with self._in_time(name, "may_repair"):
                repair(fit.posterior, refits, run.executor, by_folds)
        except InputError as error:
            run.log.tell(findings.repair_refused(name, str(error)))

    @contextmanager
    def _in_time(self, name: str, task: str) -> Iterator[None]:
        """Give up a task that overruns the budget. The fit stays as it was."""
        try:
            with ending_within(self.run.planner.patience()):
                yield
        except OutOfTimeError:
            self.run.planner.deny(name, task)
