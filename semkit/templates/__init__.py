"""Writers of model text for repeated measures. The text is meant to be read, edited and then fitted."""

from semkit.templates.curves import latent_curve, parallel_curves, second_order_curve
from semkit.templates.panels import latent_change, ri_clpm

__all__ = ["latent_change", "latent_curve", "parallel_curves", "ri_clpm", "second_order_curve"]
