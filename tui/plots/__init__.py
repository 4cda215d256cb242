"""Plots: described once as a Figure, then drawn in the terminal or saved."""
