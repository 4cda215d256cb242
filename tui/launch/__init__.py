"""Launching jobs from the dashboard."""
