"""The methods of Fit, a class for each topic."""
