"""An analysis as labelled tables and as a summary."""
