"""Which machine drove each record, and in what order."""
