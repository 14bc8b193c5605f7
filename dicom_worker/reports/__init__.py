"""From findings to what is sent or saved: one writer for each format."""
