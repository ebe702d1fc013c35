"""The rules that sort records into fields, for the box and the office alike."""
