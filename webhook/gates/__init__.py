"""Where one node stands at each gate, and what follows for the node and its pods."""
