"""A user's own methods, models and data. `source`, `arguments`, `snapshot` and `loading` do not import torch."""
