"""Puts what an import understood into the store, so that importing a file again corrects its rows."""
