"""Losses and steps that several methods use."""
