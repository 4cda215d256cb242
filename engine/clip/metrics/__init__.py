"""The metrics of CLIP, one file each. `engine.family.metric` says how one is written."""
