# Writes reference.json. Run from this folder, with lavaan, boot and jsonlite.
library(lavaan)
set.seed(1)
hs <- read.csv("../../../semkit/datasets/holzinger1939.csv")
pd <- read.csv("../../../semkit/datasets/political_democracy.csv")
gaps <- read.csv("../../data/holzinger1939_missing.csv")
items <- read.csv("../../data/holzinger1939_ordinal.csv")

# One resample, the same for each estimator
counts <- tabulate(sample(301, replace = TRUE), 301)
refit <- function(model, data, ...) {
  fit <- sem(model, data[rep(1:301, counts), ], bad.marker.crit = 0, ...)
  parameterEstimates(fit, standardized = TRUE)[c("lhs", "op", "rhs", "est", "std.all")]
}
mimic <- "f =~ x4 + x5 + x6 + x1; f ~ ageyr + sex"
refits <- list(
  ml = refit(mimic, hs),
  fiml = refit(mimic, gaps, missing = "ml.x"),
  wlsmv = refit(gsub("x([0-9])", "o\\1", mimic), items, ordered = c("o4", "o5", "o6", "o1"))
)

# Intervals by the boot package, for a product of least-squares slopes in 75 rows
product <- function(data, rows) {
  s <- cov(data[rows, c("x1", "y1", "y5")])
  s[1, 2] / s[1, 1] * solve(s[1:2, 1:2], s[1:2, 3])[[2]]
}
few <- boot::boot(pd, product, 499)
influence <- boot::empinf(few, type = "jack")
influence <- influence - mean(influence)
limits <- boot::boot.ci(few, 0.9, c("perc", "bca"), L = influence)
intervals <- list(
  est = few$t0, draws = few$t[, 1], percentile = limits$percent[4:5], bca = limits$bca[4:5],
  acceleration = sum(influence^3) / (6 * sum(influence^2)^1.5)
)

fit <- sem("dem60 =~ y1 + y2 + y3 + y4; dem65 =~ y5 + y6 + y7 + y8; y2 ~~ y6", pd, bad.marker.crit = 0)
null <- bootstrapLavaan(fit, 2000, type = "bollen.stine", FUN = function(x) lavInspect(x, "test")[[1]]$stat)
null <- null[!is.na(null)]
bollen_stine <- list(
  statistic = fitMeasures(fit, "chisq")[[1]], mean = mean(null), sd = sd(null),
  pvalue = mean(null >= fitMeasures(fit, "chisq"))
)

rmsea <- expand.grid(df = c(5, 24, 100), n = c(100, 500), rmsea = c(0.01, 0.08))
rmsea$power <- with(rmsea, {
  critical <- qchisq(ifelse(rmsea > 0.05, 0.95, 0.05), df, (n - 1) * df * 0.05^2)
  below <- pchisq(critical, df, (n - 1) * df * rmsea^2)
  ifelse(rmsea > 0.05, 1 - below, below)
})

jsonlite::write_json(
  list(
    lavaan = as.character(packageVersion("lavaan")), boot = as.character(packageVersion("boot")),
    counts = counts, refits = refits, intervals = intervals, bollen_stine = bollen_stine, rmsea = rmsea
  ),
  "reference.json", auto_unbox = TRUE, digits = 9
)
