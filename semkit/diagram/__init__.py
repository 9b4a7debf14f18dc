"""Path diagrams: what to draw, where the nodes go, how the edges run, where the labels go, and the files."""

from semkit.diagram.picture import Diagram, fit_diagram, model_diagram
from semkit.diagram.style import DiagramOptions

__all__ = ["Diagram", "DiagramOptions", "fit_diagram", "model_diagram"]
