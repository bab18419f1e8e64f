"""Plumbing that knows nothing of models: errors, arrays, threads, files and compiled sums."""
