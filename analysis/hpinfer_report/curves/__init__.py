"""Closed loops of more and more users: their curves, and the capacity that those show."""
