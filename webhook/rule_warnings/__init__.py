"""What is allowed in a rule, but probably not meant."""
