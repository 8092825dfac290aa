# Dunnett's contrasts, standardized rates and McFadden's R2. Writes tests/reference/summaries.json.
suppressMessages({ library(emmeans); library(MASS); library(jsonlite) })
tight <- glm.control(epsilon = 1e-13, maxit = 100)
set.seed(1)
source("tests/reference/emmeans_table.R")

out <- list()
ships <- subset(MASS::ships, service > 0)
for (family in c("poisson", "quasipoisson")) {
  fit <- glm(incidents ~ type + factor(year) + period + offset(log(service)), family, ships, control = tight)
  grid <- emmeans(fit, "type", offset = 0, df = if (family == "poisson") Inf else fit$df.residual)
  out$dunnett[[family]] <- as_table(contrast(grid, "trt.vs.ctrl", ref = 4), adjust = "mvt")
}

births <- transform(birthwt, race = factor(race))
fit <- glm(low ~ race * smoke + lwt, binomial, births, control = tight)
out$standardized <- as_table(emmeans(fit, "race", counterfactuals = "race"))[c("estimate", "std_error")]

fit <- glm.nb(Days ~ Eth + Age, quine, control = tight)
out$r2 <- list(deviance = 1 - fit$deviance / fit$null.deviance,
               mcfadden = 1 - c(logLik(fit)) / c(logLik(glm.nb(Days ~ 1, quine, control = tight))))
write_json(out, "tests/reference/summaries.json", digits = I(11), auto_unbox = TRUE)
