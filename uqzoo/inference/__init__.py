"""From a PyMC program to posterior draws."""
