"""The design matrix, never built whole: what is learned once, and the blocks made from it."""
