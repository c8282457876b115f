"""Other programs' raw data, read as MRD for `kostal convert`."""
