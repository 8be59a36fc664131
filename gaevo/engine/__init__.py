"""The step, the loop around it, scoring in blocks, compiling, validation and when to stop."""
