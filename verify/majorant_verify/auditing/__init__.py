"""Measures what the theory promises for an optimizer: `audit`, and `Monitor` for live training."""
