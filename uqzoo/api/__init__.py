"""What users hold: models, fits and blends. Each call checks its arguments, and goes down."""
