"""What follows for DaemonSets and pods: their tolerations, their turn and where they go."""
