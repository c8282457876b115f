"""Rehearsing a protocol at its own pace, and judging what came back."""
