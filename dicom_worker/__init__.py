"""Cup-to-disc ratios from fundus photographs and OCT, received and reported over DICOM."""

__version__ = "0.3.0"
