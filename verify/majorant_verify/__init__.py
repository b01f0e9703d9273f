"""Checks optimization theorems against real code, and shrinks what fails."""
