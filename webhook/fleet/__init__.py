"""What takes the whole fleet to know: counts, budgets, aliases and each rule's status."""
