"""Additive models: formulas, smooths, slopes by group, trends and seasons."""
