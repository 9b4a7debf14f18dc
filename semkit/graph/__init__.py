"""Statements to the path graph, and from it the table of all parameters."""
