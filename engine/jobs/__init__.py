"""Runs evaluations in background processes and records them in the store."""
