"""What item response theory reads from a marginal fit: parameters, information, tests of fit and DIF."""
