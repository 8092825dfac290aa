# Marginal means, contrasts and the studentized range. Writes tests/reference/effects.json.
suppressMessages({ library(emmeans); library(MASS); library(pscl); library(jsonlite) })
tight <- glm.control(epsilon = 1e-13, maxit = 100)
source("tests/reference/emmeans_table.R")

out <- list()
ships <- subset(MASS::ships, service > 0)
for (family in c("poisson", "quasipoisson")) {
  fit <- glm(incidents ~ type + factor(year) + period + offset(log(service)), family, ships, control = tight)
  grid <- emmeans(fit, "type", offset = 0, df = if (family == "poisson") Inf else fit$df.residual)
  out[[family]]$means <- as_table(grid)
  for (adjust in c("tukey", "bonferroni", "sidak", "scheffe", "holm", "fdr", "none"))
    out[[family]][[adjust]] <- as_table(pairs(grid), adjust = adjust)
}

fit <- glm(Days ~ Eth * Age + Sex * Lrn, poisson, quine, control = tight)
out$within <- as_table(pairs(emmeans(fit, ~ Age | Eth)))
out$two_factors <- as_table(emmeans(fit, ~ Sex + Eth))

fit <- glm(low ~ factor(race) * smoke + log(lwt), binomial, birthwt, control = tight)
out$logistic_means <- as_table(emmeans(fit, "race"))
out$logistic_odds <- as_table(pairs(emmeans(fit, "race")))
out$logistic_at <- as_table(emmeans(fit, "lwt", at = list(lwt = c(100, 150), smoke = 1)))
fit <- lm(bwt ~ factor(race) * lwt + poly(age, 2), birthwt)
out$gaussian <- as_table(pairs(emmeans(fit, "race")))

for (kind in c("zeroinfl", "hurdle")) {
  fit <- get(kind)(art ~ fem + mar + ment | mar + ment, bioChemists, reltol = 1e-14)
  out[[kind]] <- as_table(emmeans(fit, "fem"))[c("estimate", "std_error")]
}

sprays <- transform(InsectSprays, maker = factor(c(1, 1, 1, 2, 2, 3))[spray], half = rep(c("u", "v"), 36))
# A tighter epsilon would hide the aliased columns from glm.
fit <- glm(count ~ maker / spray + half, poisson, sprays, epsilon = 1e-10)
for (by in c("maker", "half")) out$nested[[by]] <- as_table(suppressMessages(emmeans(fit, by)))

cases <- expand.grid(q = c(0.5, 2, 3.5, 6), means = c(3, 10, 50), df = c(5, 30, 400, Inf))
out$range <- c(cases, list(tail = ptukey(cases$q, cases$means, cases$df, lower.tail = FALSE)))
write_json(out, "tests/reference/effects.json", digits = I(11), na = "string")
