"""The shipped Gadgetron XML pipelines."""
