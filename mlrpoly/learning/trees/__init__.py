"""Averages of hidden Chow-Liu trees."""
