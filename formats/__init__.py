"""Images as DICOM, NIfTI, pictures and movies."""
