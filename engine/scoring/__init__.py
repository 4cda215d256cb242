"""KLoM and what is needed to trust it: floor, anchored check, interval and quick estimate."""

# Here, apart from the code that needs torch, because the dashboard draws the same bins.
BINS = 20
CLIP = 100.0
