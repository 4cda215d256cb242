"""Reads users' result files.

`finding` lists them, and a reader from `formats` turns each into tables of text. `reading` finds a table's meaning, and
`plan` gathers the readings. `destinations` chooses their benchmarks, and `saving` stores them.
"""
