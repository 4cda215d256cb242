"""Carries a function that has no file, such as one from a notebook, to the process that runs it."""
