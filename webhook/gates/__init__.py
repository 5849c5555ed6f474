"""Where one node stands at each gate, and what follows for its taints and its record."""
