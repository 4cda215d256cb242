"""Carrying out one job: where it runs, its sweep, and recording its results."""
