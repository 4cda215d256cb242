"""Importing and exporting, as the command line and the dashboard share them, and the dashboard's dialogs."""
