"""Searches the laws: scheduling, drawing and shrinking."""
