"""Fairlane beside Celery, Dramatiq and Dask. The peers run in an environment of their own."""
