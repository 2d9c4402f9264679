"""Plug-ins for Cobaya."""
