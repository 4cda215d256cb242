"""Loads and calls users' own methods, models and data functions, from the snapshots that `engine.config` takes."""
