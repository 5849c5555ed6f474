"""Reading manifests from files, and judging them with no cluster."""
