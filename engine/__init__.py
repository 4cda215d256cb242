"""KLoM, ensembles, tasks and unlearning methods. Importing this package does not import torch."""
