"""What a model family implements. `classifier`, `clip` and `language` each have files of these names."""
