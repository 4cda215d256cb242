"""CLIP's metrics, one file each."""
