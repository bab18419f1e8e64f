"""Run the tutorials and the gallery, which rewrites their pages and figures, and build the site.

`mkdocs build` alone makes the site from the pages as they stand.
"""

import argparse
import os
import subprocess
import sys

from tutorial import DOCS, SCRIPTS, render

scripts = {script.stem: script for script in SCRIPTS}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", choices=scripts, help="what to run; by default, all")
for name in parser.parse_args().names or scripts:
    print(f"Running {name}", flush=True)
    render(scripts[name])

without_banner = os.environ | {"NO_MKDOCS_2_WARNING": "1"}
command = [sys.executable, "-m", "mkdocs", "build"]
sys.exit(subprocess.call(command, cwd=DOCS.parent, env=without_banner))
