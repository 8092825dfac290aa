# Fits with absorbed effects, by fixest. Writes tests/reference/absorbed.json.
suppressMessages({ library(fixest); library(jsonlite) })
setFixest_notes(FALSE)
data("Fatalities", package = "AER")
plain <- ssc(K.adj = FALSE, G.adj = TRUE, G.df = "conventional")

described <- function(fit, cluster) {
  slopes <- setdiff(names(coef(fit)), ".theta")
  list(coef = coef(fit)[slopes], loglik = as.numeric(logLik(fit)),
       clustered = se(fit, cluster = cluster, ssc = plain)[slopes])
}
glm_by <- function(formula, data, family, ...)
  feglm(formula, data, family, glm.tol = 1e-12, fixef.tol = 1e-10, glm.iter = 100, ...)

roads <- glm_by(fatal ~ beertax + unemp | state + year, Fatalities, "poisson", offset = ~log(pop))
out <- list(
  poisson = described(roads, ~state),
  two_way = described(roads, ~state + year),
  gaussian = described(feols(log(fatal) ~ beertax + unemp | state + year, Fatalities, fixef.tol = 1e-10), ~state),
  binomial = described(glm_by(I(breath == "yes") ~ beertax + unemp | year, Fatalities, "binomial"), ~state),
  interacted = described(glm_by(fatal ~ beertax + unemp | state + breath^year, Fatalities, "poisson"), ~state))
out$effects <- lapply(fixef(roads), unname)
write_json(out, "tests/reference/absorbed.json", digits = NA, auto_unbox = TRUE, pretty = FALSE)
