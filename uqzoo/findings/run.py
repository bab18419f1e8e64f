"""Findings of the automatic run and of the commands: what was assumed, chosen or left out."""
