"""What can be asked for, and what is asked: the catalog, options, forget sets and requests. None of it needs torch."""
