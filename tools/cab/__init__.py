"""For the operator: the status line, and the page for a phone in the cab."""
