# The columns of an emmeans grid, under countfit's names. effects.R and summaries.R read this.
as_table <- function(grid, ...) {
  shown <- as.data.frame(summary(grid, type = "response", infer = TRUE, ...))
  at <- match("SE", names(shown))
  list(estimate = shown[[at - 1]], std_error = shown$SE, conf_low = shown[[at + 2]], conf_high = shown[[at + 3]],
       p_value = shown$p.value)
}
