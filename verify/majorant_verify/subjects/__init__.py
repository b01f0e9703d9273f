"""The code under test, behind one adapter for each library."""
