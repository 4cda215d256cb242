"""The cache of ensembles on disk."""
