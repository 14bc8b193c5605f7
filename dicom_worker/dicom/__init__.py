"""DICOM objects to scans, and findings to DICOM objects."""
