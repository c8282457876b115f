"""Running several methods on a scan, for `kostal compare`."""
