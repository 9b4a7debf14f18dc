# Writes residuals.json from lavaan, for some models of expected.json. Run from this folder, after generate.R.
library(lavaan)
pupils <- read.csv("../../data/pupils.csv")
cases <- jsonlite::read_json("expected.json")$lavaan[c("cfa", "cfa_mlr", "covariates_mlr")]

z_scores <- function(case) {
  # The saturated model's EM needs a tight tolerance, since some residuals are a thousandth of a variance.
  tight <- list(model = case$model, data = pupils, cluster = "school", em.h1.args = list(tol = 1e-8))
  fit <- do.call(sem, c(tight, case$options))
  z <- lavResiduals(fit, type = "raw", se = TRUE)
  normalized <- residuals(fit, type = "normalized")
  lapply(1:2, function(level) list(
    names = colnames(z[[level]]$cov.z),
    standardized = unname(cbind(z[[level]]$cov.z, z[[level]]$mean.z)),
    se = unname(cbind(z[[level]]$cov.se, z[[level]]$mean.se)),
    normalized = unname(cbind(normalized[[level]]$cov, normalized[[level]]$mean))
  ))
}

jsonlite::write_json(
  list(version = as.character(packageVersion("lavaan")), residuals = lapply(cases, z_scores)),
  "residuals.json", auto_unbox = TRUE, digits = I(8), na = "null"
)
