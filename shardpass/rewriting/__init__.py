"""Rewrites that several stages share."""
