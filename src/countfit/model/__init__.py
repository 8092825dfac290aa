"""The immutable Estimate: fitting it, and what it says about rows."""
