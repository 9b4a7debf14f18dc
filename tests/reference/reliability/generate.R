# Writes expected.json. Run from the project's root: Rscript tests/reference/reliability/generate.R
# It needs lavaan, semTools, mirt and jsonlite. The data are those in semkit/datasets and tests/data.
suppressMessages({library(lavaan); library(semTools); library(mirt); library(jsonlite)})
options(warn = -1)
versions <- sapply(c("lavaan", "semTools", "mirt"), function(name) as.character(packageVersion(name)))
out <- list(versions = as.list(versions))
by_factor <- function(table) apply(table, 2, as.list, simplify = FALSE)
ratios <- function(model, cov) {
  of <- function(two) unclass(htmt(model, sample.cov = cov, htmt2 = two))[1, 2]
  list(arithmetic = of(FALSE), geometric = of(TRUE))
}

# Ordinal items by WLSMV. Under the theta parameterization, its estimates are those of a probit model.
hs <- read.csv("tests/data/holzinger1939_ordinal.csv")
model <- "visual =~ o1 + o2 + o3\ntextual =~ o4 + o5 + b6"
fit <- cfa(model, hs, ordered = TRUE, parameterization = "theta")
rows <- subset(parTable(fit), op %in% c("=~", "|") | (op == "~~" & lhs %in% c("visual", "textual")))
out$probit <- list(
  model = paste0(rows$lhs, " ", rows$op, " ", sprintf("%.12f", rows$est), "*", rows$rhs, collapse = "\n"),
  # semTools' AVE depends on the parameterization. Under delta, the latent responses have unit variance.
  reliability = by_factor(reliability(cfa(model, hs, ordered = TRUE))),
  htmt = ratios(model, lavInspect(fit, "sampstat")$cov)
)

# Normal items with missing values, by full-information ML
model <- "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6"
fit <- cfa(model, read.csv("tests/data/holzinger1939_missing.csv"), missing = "fiml")
out$missing <- list(reliability = by_factor(reliability(fit)), htmt = ratios(model, lavInspect(fit, "sampstat")$cov))

# Two levels. reliability() gives the coefficients of Geldhof, Preacher and Zyphur, and compRelSEM() Lai's.
pupils <- read.csv("tests/data/pupils.csv")
model <- "level: 1\nw =~ y1 + y2 + y3 + y4\nlevel: 2\nb =~ y1 + y2 + y3 + y4"
fit <- sem(model, pupils, cluster = "school", h1 = TRUE)
halves <- lapply(lavInspect(fit, "h1"), function(level) ratios("a =~ y1 + y2\nb =~ y3 + y4", level$cov))
out$levels <- list(reliability = unname(lapply(reliability(fit), by_factor)), htmt = unname(halves))
shared <- "level: 1\nf =~ y1 + a*y2 + b*y3 + c*y4\nlevel: 2\nf =~ y1 + a*y2 + b*y3 + c*y4"
fit <- sem(shared, pupils, cluster = "school")
out$lai <- as.list(unlist(compRelSEM(fit, obs.var = FALSE, config = "f", shared = "f")))

# Logit links. Omega is the variance of mirt's expected sum, over that plus the sum's expected error variance.
omega <- function(data, type) {
  fit <- mirt(data, 1, type, quadpts = 101, TOL = 1e-7, verbose = FALSE, technical = list(NCYCLES = 9000))
  theta <- matrix(seq(-8, 8, 0.02))
  weights <- dnorm(theta[, 1]) / sum(dnorm(theta[, 1]))
  errors <- sapply(seq_along(data), function(i) {
    p <- probtrace(extract.item(fit, i), theta)
    k <- seq_len(ncol(p))
    p %*% k^2 - (p %*% k)^2
  })
  true <- expected.test(fit, theta)
  common <- sum(weights * true^2) - sum(weights * true)^2
  list(omega = common / (common + sum(weights * errors)), alpha = itemstats(data)$overall$alpha)
}
science <- read.csv("tests/data/science.csv")
out$mirt <- list(graded = omega(science, "graded"), partial_credit = omega(science, "gpcm"))

write_json(out, "tests/reference/reliability/expected.json", auto_unbox = TRUE, digits = 10, pretty = TRUE)
