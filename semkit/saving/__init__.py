"""Saved fits: the file, its parts, and the analyses that stand on them. docs/saving.md gives the format."""
