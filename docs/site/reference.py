"""An MkDocs hook that gives mkdocstrings a copy of the source in its installed shape.

It does not follow setuptools' package-dir, so it would not find `uqzoo.models` in the checkout.
"""

import shutil
from pathlib import Path

from mkdocs.plugins import event_priority

ROOT = Path(__file__).parents[2]


@event_priority(100)  # before mkdocstrings looks
def on_config(config):
    package = ROOT / "build/source/uqzoo"
    shutil.rmtree(package, ignore_errors=True)
    for folder, place in {"uqzoo": "", "models": "models", "diagnostics": "diagnostics"}.items():
        shutil.copytree(ROOT / folder, package / place, ignore=shutil.ignore_patterns("*.pyc"))
