"""The way of a study: intake, analysis, composing and delivery, and what wakes each."""
