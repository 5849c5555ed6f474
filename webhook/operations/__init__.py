"""What commands change in a cluster. None of it needs a running server."""
