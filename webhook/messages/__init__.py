"""What we say to people: faults as values, and the parts that sentences are made of."""
