"""Reads users' result files. A reader gives tables of text, `reading` finds their meaning, `saving` stores it."""
