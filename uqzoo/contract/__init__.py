"""What a model supplies: its specification, its priors and its likelihood."""
