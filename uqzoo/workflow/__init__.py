"""The automatic run: from a table to fitted, compared and reported models."""
