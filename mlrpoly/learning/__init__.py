"""Learning distributions from tables."""
