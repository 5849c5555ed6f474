"""Rules and the policy: their fields, their order, and whether they may be stored."""
