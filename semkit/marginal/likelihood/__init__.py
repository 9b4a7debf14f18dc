"""The marginal likelihood and its derivatives: a plan of integrals, their rules, and passes over the rows."""
