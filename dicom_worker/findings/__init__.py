"""From the results of a study's scans to what its report says, and in which words."""
