"""Plumbing that knows nothing of models: errors, arrays, threads and files."""
