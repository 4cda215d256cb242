"""A benchmark's results in memory: filtering, directions, folding seeds and ranking."""
