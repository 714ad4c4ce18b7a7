"""What a run should do next. Nothing here does I/O or reads a clock."""
