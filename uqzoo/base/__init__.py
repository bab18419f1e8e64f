"""Plumbing that knows nothing of models: errors, arrays, threads, files and compiled sums."""

from uqzoo.base.home import redirect_libraries

redirect_libraries()  # before anything imports them
