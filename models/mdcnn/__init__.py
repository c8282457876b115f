"""MD-CNN, the KOSTAL paper's learned baseline."""
