"""Runs an item as stages on one volume: as Jobs on Kubernetes, or as processes in a folder."""
