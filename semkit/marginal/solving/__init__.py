"""From starting values to a checked maximum of the marginal likelihood."""
