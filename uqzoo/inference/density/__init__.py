"""A PyMC program's log density and its gradient, as machine code."""
