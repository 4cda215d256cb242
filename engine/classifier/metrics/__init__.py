"""The metrics of classifiers, one file each. `engine.family.metric` says how one is written."""
