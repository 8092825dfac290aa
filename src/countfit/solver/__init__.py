"""Maximum likelihood on blocks of rows: the pass that sums them, Newton's method, and estimates at infinity.

Shapes use these letters: P coefficients, of which F are free; K linear predictors; and m rows in a block.
"""
