"""Data that ships with Recommendare."""
