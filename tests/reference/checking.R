# Residuals, influence, variance inflation and dispersion tests. Run from the project's root.
suppressMessages({library(MASS); library(car); library(AER); library(jsonlite)})

by_row <- function(fit) list(
  deviance = residuals(fit, "deviance"), pearson = residuals(fit, "pearson"),
  working = residuals(fit, "working"), response = residuals(fit, "response"),
  standardized = rstandard(fit), leverage = hatvalues(fit), cooks_d = cooks.distance(fit))
first_rows <- function(fit) lapply(by_row(fit), function(values) unname(head(values, 12)))
tight <- glm.control(1e-13, 100)

days <- glm(Days ~ Eth + Sex + Age + Lrn, poisson, quine, control = tight)
days_nb <- glm.nb(Days ~ Eth + Sex + Age + Lrn, quine, control = tight)
claims <- glm(Claims ~ factor(District) + factor(Group, ordered = FALSE) + offset(log(Holders)), quasipoisson,
              Insurance, control = tight)
girls <- glm(cbind(Menarche, Total - Menarche) ~ Age, binomial("probit"), menarche, control = tight)
mileage <- glm(mpg ~ wt * hp + factor(cyl), Gamma("log"), mtcars, weights = gear, control = tight)
students <- transform(pscl::bioChemists, y = art)
articles <- glm(y ~ fem + ment + phd, poisson, students, control = tight)

mu <- fitted(articles)
zero <- exp(-mu)
prestige <- cut(students$phd, c(-Inf, 1.5, 2, 2.5, 3, 3.5, 4, Inf))
observed <- tapply(students$y, prestige, sum)
expected <- tapply(mu, prestige, sum)
cells <- aggregate(cbind(y, rows = 1, phd) ~ prestige + fem, students, sum)
pooled <- glm(y ~ log(phd / rows) + fem + offset(log(rows)), poisson, cells, control = tight)

write_json(list(
  rows = lapply(list(days = days, days_nb = days_nb, claims = claims, girls = girls, mileage = mileage), first_rows),
  gvif = list(days = unname(vif(days)[, 1]), days_nb = unname(vif(days_nb)[, 1]),
              mileage = unname(suppressMessages(vif(mileage))[, 1])),
  lr = 2 * as.numeric(logLik(glm.nb(formula(articles), students, control = tight)) - logLik(articles)),
  dean = sum((students$y - mu)^2 - students$y) / sqrt(2 * sum(mu^2)),
  cameron_trivedi = unname(dispersiontest(articles, trafo = 2)$statistic),
  van_den_broek = sum(((students$y == 0) - zero) / zero)^2 / (sum((1 - zero) / zero) - sum(students$y)),
  collapsed = list(observed = as.vector(observed), fitted = as.vector(expected),
                   deviance = sum(poisson()$dev.resids(observed, expected, 1)),
                   pearson = sum((observed - expected)^2 / expected)),
  pooled = list(deviance = deviance(pooled), pearson = sum(residuals(pooled, "pearson")^2), df = df.residual(pooled))
), "tests/reference/checking.json", digits = 11, auto_unbox = TRUE, pretty = TRUE)
