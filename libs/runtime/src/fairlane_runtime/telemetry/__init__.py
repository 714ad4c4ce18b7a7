"""Traces and metrics, as every service reports them."""
