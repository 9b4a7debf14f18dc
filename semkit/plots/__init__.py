"""Figures of results. matplotlib is slow to import, so these modules are imported on use."""
