"""The update rules that a subject can be held to."""
