"""What the leader does: observe, call the core, write the difference."""
