"""The whole workflow in one call: describe, fit the plausible families, compare, check and recommend."""
