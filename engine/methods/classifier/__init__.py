"""Unlearning methods for classifiers, one to a file."""
