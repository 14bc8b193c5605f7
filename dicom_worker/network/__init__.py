"""The DICOM network: the listener, and the sender."""
