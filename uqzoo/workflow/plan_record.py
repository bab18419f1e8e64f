"""A run's plan as plain values, from which the run can be repeated exactly."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from uqzoo.base.audience import for_audience, option
from uqzoo.base.errors import InputError
from uqzoo.base.files import replacing
from uqzoo.workflow.costs import Effort


def as_record(seed: int, efforts: Mapping[str, Effort | None]) -> dict[str, Any]:
    """The seed, and each model's effort. A model for which there was no time has None."""
    models = {name: effort and asdict(effort) for name, effort in efforts.items()}
    return {"uqzoo_plan": 1, "seed": seed, "models": models}


def write_plan(record: Mapping[str, Any], path: Path) -> None:
    """Write a record as JSON."""
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def read_plan(source: Path | Mapping[str, Any]) -> tuple[int, dict[str, Effort | None]]:
    """The seed and the efforts in a record, or in its file."""
    try:
        record = json.loads(source.read_bytes()) if isinstance(source, Path) else source
        models = record["models"].items()
        efforts = {name: None if given is None else Effort(**given) for name, given in models}
        return int(record["seed"]), efforts
    except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
        wanted = for_audience(library="the .plan of a result", shell="the plan.json of a run")
        raise InputError(f"{option('plan', ...)} is not a readable plan. Give {wanted}.") from None
