"""The classifier family: ensembles of models that are trained here, or were published, and scored by KLoM."""
