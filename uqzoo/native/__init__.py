"""Compiling and caching machine code, and vector arithmetic. Nothing here is statistical."""
