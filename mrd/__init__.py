"""The MRD format: headers, readouts, image attributes, the wire and files. It knows nothing of gadgets."""
