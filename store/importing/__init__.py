"""Imports users' result files, in three steps and a save.

1. `readers/` turns a file into tables of text. A new file format is one new file in `readers/formats/`.
2. `vocabulary/` says what names mean. Every name is in one table, `vocabulary/vocabulary.toml`.
3. `deciding/` settles what each column and row is, or raises a `Question`.

`plan` takes the files of one import through these steps, `summary` says what was understood, and `saving/` stores it.
"""
