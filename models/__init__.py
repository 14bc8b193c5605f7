"""The shipped weights. README.md is their model card."""
