"""Model text to statements, and back."""
