"""The mathematics of reconstruction: arrays in, arrays out. docs/conventions.md gives axes and units."""
