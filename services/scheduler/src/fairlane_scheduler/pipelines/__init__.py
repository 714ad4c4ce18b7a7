"""The second way to run an item: the scheduler holds its batch itself, and drives its run."""
