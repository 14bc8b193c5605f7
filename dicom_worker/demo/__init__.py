"""A made-up study, and a receiver for its report. Tests and benchmarks use them too."""
