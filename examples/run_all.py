"""Run every example, and keep the figures in the folder that is given."""

import contextlib
import runpy
import sys
from pathlib import Path

here = Path(__file__).resolve()
folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
with contextlib.chdir(folder):
    for script in sorted(set(here.parent.glob("*.py")) - {here}):
        print(f"\n{script.name}", flush=True)
        runpy.run_path(str(script), run_name="__main__")
