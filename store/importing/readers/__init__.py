"""Step 1: libraries read a file into a grid or records, which become a `Table` of text."""
