"""The metrics of language models, one file each. `engine.family.metric` says how one is written."""
