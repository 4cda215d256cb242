"""Methods for CLIP. Each takes an `engine.clip.run.ClipRun`."""
