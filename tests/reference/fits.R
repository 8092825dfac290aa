# Reference fits of every family. Each entry says how countfit is asked for the same model.
suppressMessages({ library(MASS); library(pscl); library(glmmTMB); library(nnet); library(splines) })
tight <- glm.control(epsilon = 1e-14, maxit = 200)
cases <- list()
add <- function(name, source, formula, options, ...) {
  cases[[name]] <<- list(source = source, formula = formula, options = options, want = list(...))
}
first <- function(values) unname(head(values, 5))

add_glm <- function(name, source, formula, family, options, data, start = NULL, weights = NULL, extra = "") {
  fit <- do.call(glm, list(as.formula(paste(formula, extra)), family, data, weights, start = start, control = tight))
  add(name, source, formula, c(options, information = "expected"),
    coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), deviance = deviance(fit),
    null_deviance = fit$null.deviance, df_resid = df.residual(fit), fitted = first(fitted(fit)),
    pearson_chi2 = sum(residuals(fit, "pearson")^2), aic = if (!is.na(fit$aic)) fit$aic)
}
insurance <- c("MASS", "Insurance")
add_glm("rates", insurance, "Claims ~ factor(District) + log(Holders)", poisson(), list(exposure = "Holders"),
  Insurance, extra = "+ offset(log(Holders))")
add_glm("offset", insurance, "Claims ~ factor(District) + offset(log(Holders))", quasipoisson(),
  list(family = "quasipoisson"), Insurance)
for (link in c("identity", "sqrt", "inverse")) {
  add_glm(paste0("poisson_", link), c("datasets", "InsectSprays"), "count ~ spray", poisson(link), list(link = link),
    InsectSprays)
}
for (link in c("logit", "probit", "cloglog", "cauchit")) {
  add_glm(paste0("binomial_", link), c("MASS", "Pima.tr"), "type ~ glu + bmi * age", binomial(link),
    list(family = "binomial", link = link), Pima.tr)
}
snail <- c("MASS", "snails")
add_glm("grouped", snail, "cbind(Deaths, N - Deaths) ~ Species + Exposure + Temp", binomial(),
  list(family = "binomial"), snails)
add_glm("proportion", snail, "I(Deaths / N) ~ Species + Exposure", binomial(), list(family = "binomial", weights = "N"),
  snails, weights = snails$N)
add_glm("quasibinomial", snail, "cbind(Deaths, N - Deaths) ~ Exposure", quasibinomial(),
  list(family = "quasibinomial"), snails)
for (link in c("log", "inverse", "identity")) {
  add_glm(paste0("gamma_", link), c("MASS", "cats"), "Hwt ~ Bwt + Sex", Gamma(link), list(family = "gamma", link = link), cats)
  add_glm(paste0("gaussian_", link), c("MASS", "cats"), "Hwt ~ Bwt + Sex", gaussian(link),
    list(family = "gaussian", link = link, weights = "Bwt"), cats, weights = cats$Bwt)
}
add_glm("gamma_weights", c("MASS", "cats"), "Hwt ~ Sex", Gamma("log"), list(family = "gamma", weights = "Bwt"), cats,
  weights = cats$Bwt)
spellings <- c(
  "poly(Price, 3)", "poly(Price, 2, raw = TRUE)", "ns(Length, df = 4)", "bs(Length, df = 6)",
  "bs(Price, degree = 2, knots = c(15, 30))", "ns(Length, knots = 180, Boundary.knots = c(160, 200))",
  "scale(Price) + I((Length - mean(Length))^2)", "cut(Price, c(0, 15, 30, Inf))",
  "relevel(factor(Passengers), ref = \"5\")", "I(-Price^2 / 100) + log(Length, 2)",
  "ifelse(Origin == \"USA\", Price, 0) + pmin(Length, 190)", "Origin / Price + sqrt(Length)",
  "(Origin + Price + Width)^2 - Price:Width"
)
for (terms in spellings) add_glm(terms, c("MASS", "Cars93"), paste("Horsepower ~", terms), poisson(), list(), Cars93)
add_glm("missing", c("datasets", "airquality"), "Ozone ~ ns(Wind, 3) + Solar.R", quasipoisson(),
  list(family = "quasipoisson"), airquality)

fit <- glm.nb(Days ~ Eth * Sex + Age, quine, control = tight)
add("negbin", c("MASS", "quine"), "Days ~ Eth * Sex + Age", list(family = "negbin", information = "expected"),
  coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), theta = fit$theta, aic = AIC(fit),
  deviance = deviance(fit), null_deviance = fit$null.deviance)

articles <- c("pscl", "bioChemists")
for (dist in c("poisson", "negbin")) {
  formula <- "art ~ kid5 + ment + phd | ment"
  fits <- list(
    zeroinfl(as.formula(formula), bioChemists, dist = dist, reltol = 1e-15),
    hurdle(as.formula(formula), bioChemists, dist = dist, reltol = 1e-15)
  )
  names(fits) <- c(if (dist == "poisson") "zip" else "zinb", paste0("hurdle_", dist))
  for (name in names(fits)) {
    fit <- fits[[name]]
    # pscl's hurdle models the chance of a positive count.
    sign <- ifelse(grepl("zero_", names(coef(fit))) & grepl("hurdle", name), -1, 1)
    add(name, articles, formula, list(family = name), coef = unname(coef(fit)) * sign,
      se = unname(sqrt(diag(vcov(fit)))), loglik = c(logLik(fit)), fitted = first(fitted(fit)),
      pearson_chi2 = sum(residuals(fit, "pearson")^2), loose = TRUE)
  }
}
add_tmb <- function(name, source, formula, family, data, options = list(family = name), ...) {
  fit <- glmmTMB(as.formula(formula), data, family, ...)
  table <- coef(summary(fit))
  table <- rbind(table$cond, table$disp)
  add(name, source, formula, options, coef = unname(table[, 1]), se = unname(table[, 2]), aic = AIC(fit), loose = TRUE)
}
breaks <- c("datasets", "warpbreaks")
add_tmb("negbin1", breaks, "breaks ~ wool", nbinom1, warpbreaks)
add_tmb("genpoisson", breaks, "breaks ~ wool", genpois, warpbreaks)
add_tmb("compoisson", breaks, "breaks ~ wool", compois, warpbreaks)
add_tmb("truncated_poisson", c("datasets", "mtcars"), "carb ~ wt + am", truncated_poisson, mtcars)
add_tmb("truncated_negbin", breaks, "breaks ~ wool", truncated_nbinom2, warpbreaks)
add_tmb("dispersion", c("MASS", "quine"), "Days ~ Age", nbinom2, quine, list(family = "negbin", dispersion = "~ Eth"),
  dispformula = ~Eth)

housing$Sat <- factor(as.character(housing$Sat))
fit <- multinom(Sat ~ I(Cont == "High"), housing, Freq, reltol = 1e-15, trace = FALSE)
add("multinomial", c("MASS", "housing"), "Sat ~ I(Cont == \"High\")", list(family = "multinomial", freq = "Freq"),
  coef = c(t(coef(fit))), se = unname(sqrt(diag(vcov(fit)))), aic = AIC(fit), loose = TRUE)

writeLines(jsonlite::toJSON(cases, auto_unbox = TRUE, digits = 13, null = "null", pretty = TRUE), "tests/reference/fits.json")
