"""Fenchel-Young and Fitzpatrick losses."""

__version__ = "0.1.0"
