# Mixed models by glmmTMB and lme4. Run from the project's root: Rscript tests/reference/mixed.R
library(glmmTMB)
library(lme4)

epil <- transform(MASS::epil, visit = (period - 2.5) / 5, weeks = 1 + period %% 2, w = 1 + subject %% 3)
ticks <- transform(grouseticks, height = cHEIGHT / 100)
cress <- transform(Arabidopsis, fruits = total.fruits)

tmb <- function(formula, data, family = poisson, ...) {
  control <- glmmTMBControl(optCtrl = list(rel.tol = 1e-13, sing.tol = 1e-20, iter.max = 1e3, eval.max = 1e3))
  fit <- glmmTMB(formula, data, family, ..., control = control)
  tables <- coef(summary(fit))
  table <- rbind(tables$cond, tables$zi)
  variances <- VarCorr(fit)$cond
  list(
    coef = table[, 1], se = table[, 2], loglik = logLik(fit), aic = AIC(fit),
    sd = sort(unlist(lapply(variances, attr, "stddev"))),
    fitted = head(fitted(fit), 8)
  )
}

fits <- list(
  slopes = tmb(y ~ lbase + trt + visit + (1 + visit | subject), epil),
  independent = tmb(y ~ lbase + visit + (1 + visit || subject), epil),
  exposure = tmb(y ~ lbase + offset(log(weeks)) + (1 | subject), epil, nbinom2),
  weights = tmb(y ~ lbase + (1 | subject), epil, weights = epil$w),
  negbin1 = tmb(y ~ lbase + (1 | subject), epil, nbinom1),
  zip = tmb(y ~ lbase + (1 | subject), epil, ziformula = ~lbase),
  zinb = tmb(y ~ lbase + (1 | subject), epil, nbinom2, ziformula = ~1),
  hurdle_poisson = tmb(y ~ lbase + (1 | subject), epil, truncated_poisson, ziformula = ~lbase),
  hurdle_negbin = tmb(y ~ lbase + (1 | subject), epil, truncated_nbinom2, ziformula = ~lbase),
  nested = tmb(TICKS ~ height + (1 | LOCATION / BROOD) + (1 | INDEX), ticks),
  crossed = tmb(fruits ~ nutrient + (1 | gen) + (1 | status), cress, nbinom2),
  probit = tmb(cbind(incidence, size - incidence) ~ period + (1 | herd), cbpp, binomial("probit"))
)

tight <- glmerControl("bobyqa", optCtrl = list(rhoend = 1e-10), tolPwrss = 1e-12)
adaptive <- glmer(cbind(incidence, size - incidence) ~ period + (1 | herd), cbpp, binomial, nAGQ = 15, control = tight)
slopes <- glmer(y ~ lbase + trt + visit + (1 + visit | subject), epil, poisson, control = tight)
modes <- ranef(slopes, condVar = TRUE)$subject

single <- glmmTMB(y ~ lbase + trt + (1 | subject), epil, poisson)
profiled <- confint(single, method = "uniroot", parm = 1:4)
nested <- glmmTMB(TICKS ~ height + (1 | LOCATION / BROOD), ticks, poisson)
crossed <- glmmTMB(y ~ lbase + (1 | subject) + (1 | period), epil[-1, ], poisson)

jsonlite::write_json(
  list(
    fits = lapply(fits, lapply, as.numeric),
    adaptive = list(coef = unname(fixef(adaptive)), se = sqrt(diag(as.matrix(vcov(adaptive)))), sd = unname(getME(adaptive, "theta"))),
    slopes = list(
      modes = unname(as.matrix(modes)), errors = t(sqrt(apply(attr(modes, "postVar"), 3, diag))),
      correlation = attr(VarCorr(slopes)$subject, "correlation")[1, 2]
    ),
    single = list(
      profile = unname(profiled[, 1:2]), wald = unname(confint(single)[4, 1:2]),
      lr = drop1(single, test = "Chisq")$LRT[-1]
    ),
    nested = lapply(predict(nested, ticks[1:6, ], se.fit = TRUE), unname),
    # The first row's subject and period never meet in the fit.
    crossed = lapply(predict(crossed, epil[1:6, ], se.fit = TRUE), unname)
  ),
  "tests/reference/mixed.json", digits = 10, auto_unbox = TRUE
)
