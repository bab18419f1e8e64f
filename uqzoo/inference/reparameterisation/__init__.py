"""Exact changes of variable that make a posterior easier to sample."""
