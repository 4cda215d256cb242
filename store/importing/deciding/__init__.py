"""Step 3: decides what each column and row of a table is, or asks. `results.decide` is the way in."""
