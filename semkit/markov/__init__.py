"""Latent Markov models: a mixture at every wave, whose classes are the states of a chain."""
