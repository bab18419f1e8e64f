"""NUTS, and its warm-up."""
