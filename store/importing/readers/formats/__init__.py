"""One module for each file format. Each defines `READER`, which is all that `registry` needs to use it."""
