"""Saddle: a modelling language for min-max problems."""

__version__ = "0.1.0"
