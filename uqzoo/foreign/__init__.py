"""Reading a user's own PyMC model: its rows, the distribution of its y, and its trace."""
