"""Closed convex sets with cheap projections. Each class holds all that is known of one kind."""
