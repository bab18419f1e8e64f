"""The distribution of y at new inputs: its components, their mixture, and what users call."""
