"""What follows from a solution: standard errors, tests, fit indices and diagnoses."""
