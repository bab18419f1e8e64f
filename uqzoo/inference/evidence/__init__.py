"""Estimates of the marginal likelihood."""
