"""The one-page summary that a clinician reads."""
