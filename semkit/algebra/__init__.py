"""Linear algebra on stacked arrays. Nothing here knows about models."""
