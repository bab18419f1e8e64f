"""A posterior as a value: finding one, and what it says."""
