"""Removes ended orders, and the files that no other order needs."""
