"""The language family: causal models, their data, losses and metrics. docs/language-models.md describes it."""
