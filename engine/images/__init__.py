"""Image classifiers: their networks, and readers for their data."""
