"""On the combine: records, wire decoders, the rolling filter and the journal."""
