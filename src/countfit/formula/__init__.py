"""The parsing of a formula into terms, and the evaluation of a term's expression."""
