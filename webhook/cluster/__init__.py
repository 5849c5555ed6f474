"""Talking to the API server: the client, watch caches, the Lease and shared objects."""
