"""KLoM and what is needed to trust it: floor, anchored check, interval and quick estimate."""
