"""The pure core. It does no I/O, and the time is always passed in."""
