"""The command, and `uqzoo.run` on a path and on a DataFrame, give the same run for one seed.

python benchmarks/same_run.py
python benchmarks/same_run.py --tables mcycle --models linear,polynomial
"""

import json
import subprocess
import sys
import tempfile
import warnings

import pandas as pd
from common import parser

import uqzoo
from uqzoo.workflow.json_values import plain

TARGETS = {"mcycle": "accel", "penguins": "body_mass_g", "radon": "log_radon"}
#: Text that names options, and so differs between the shell and Python.
WORDED = ("sentences", "next_step", "bars", "notes")


def figures(answer, comparison):
    """Every figure of an answer and of a comparison's rows, by name."""
    found = {f"answer.{key}": value for key, value in answer.items() if key not in WORDED}
    for place, row in enumerate(comparison):
        found |= {f"{place}.{key}": value for key, value in row.items() if key not in WORDED}
    return plain(found)


def from_command(path, target, models, seed):
    with tempfile.TemporaryDirectory() as folder:
        words = ["run", str(path), "--target", target, "--seed", str(seed), "--out", folder]
        if models:
            words += ["--models", models]
        command = [sys.executable, "-m", "uqzoo", *words, "--json"]
        result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return figures(result["answer"], result["comparison"])


def from_python(table, target, models, seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", uqzoo.TrustWarning)
        result = uqzoo.run(table, target=target, models=models, seed=seed, progress=False)
    rows = result.comparison.rename_axis("model").reset_index().to_dict("records")
    return figures(vars(result.answer), rows)


def main():
    options = parser(__doc__)
    options.add_argument("--tables", nargs="+", choices=TARGETS, default=list(TARGETS))
    options.add_argument("--models", help="by default, the run's own")
    options.add_argument("--seed", type=int, default=0)
    arguments = options.parse_args()
    all_same = True
    for name in arguments.tables:
        path = arguments.data / f"{name}.csv"
        settings = (TARGETS[name], arguments.models, arguments.seed)
        expected = from_command(path, *settings)
        for kind, table in {"path": path, "DataFrame": pd.read_csv(path)}.items():
            found = from_python(table, *settings)
            different = [key for key in expected | found if expected.get(key) != found.get(key)]
            print(
                f"{name}, {kind}: {len(different)} of {len(expected)} figures differ. "
                f"Use {found['answer.model']}, whose error is {found['answer.error']}.",
                flush=True,
            )
            for key in different:
                print(f"  {key}: {found.get(key)}, but the command gives {expected.get(key)}")
            all_same = all_same and not different
    return 0 if all_same else 1


if __name__ == "__main__":
    sys.exit(main())
