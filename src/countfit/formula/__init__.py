"""From the text of a formula to terms, and from a term's expression to values."""
