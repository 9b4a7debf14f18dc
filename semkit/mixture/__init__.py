"""Mixtures: models whose blocks are latent classes."""
