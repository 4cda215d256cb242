"""A user's own methods, models and data. Only `method` imports torch."""
