"""Arrays and spacing in, frozen measurements out. Knows nothing of DICOM, SQL or Celery."""
