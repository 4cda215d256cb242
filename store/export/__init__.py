"""Writes results as CSV, JSON, Markdown, LaTeX or a bundle."""
