"""What a model with links says at given values: moments, scores, predictions and simulated rows."""
