"""From DICOM objects to scans: headers, pixels, and the frames of a volume."""
