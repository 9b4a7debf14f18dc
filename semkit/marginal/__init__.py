"""Marginal maximum likelihood: link functions, latent products, and the likelihood of mixtures."""
