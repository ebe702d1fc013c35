"""A yield monitor in software, on fields whose yield is known."""
