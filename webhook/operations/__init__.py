"""What commands change in a cluster. Of these, only a waiver goes through our webhook."""
