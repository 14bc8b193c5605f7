"""One module a schema revision, numbered in order."""
