"""The parameter table to LISREL matrices, their implied moments and the derivatives of those."""
