# Writes peers.json. Run from this folder.
suppressMessages({library(lavaan); library(mirt); library(jsonlite)})
tests <- read.csv("../../data/holzinger1939_ordinal.csv")
pupils <- read.csv("../../data/pupils.csv")
out <- list(versions = sapply(c("lavaan", "mirt"), function(x) as.character(packageVersion(x)), simplify = FALSE))
fine <- list(TOL = 1e-5, verbose = FALSE, technical = list(NCYCLES = 500))

items <- do.call(mirt, c(list(tests[paste0("o", 1:6)], 2, "graded", quadpts = 41), fine))
rotated <- summary(items, rotate = "quartimin", verbose = FALSE)
out$item_factors <- list(logl = extract.mirt(items, "logLik"), npar = extract.mirt(items, "nest"),
  loadings = unname(unclass(rotated$rotF)), correlation = rotated$fcor[1, 2])

steps <- list(configural = "", metric = c("slopes", "free_var"),
  scalar = c("slopes", "intercepts", "free_var", "free_means"))
out$item_ladder <- lapply(steps, function(equal) {
  fit <- do.call(multipleGroup, c(list(tests[paste0("o", 3:6)], 1, factor(tests$sex), itemtype = "graded",
    invariance = equal, quadpts = 61), fine))
  list(logl = extract.mirt(fit, "logLik"), npar = extract.mirt(fit, "nest"))
})

levels <- "level: 1\nf =~ y1 + p*y2 + q*y3 + y4\nf ~ x1\nlevel: 2\ng =~ y1 + y2 + y3 + y4\ng ~ w1\n"
pupils$x1 <- pupils$x1 - mean(pupils$x1)  # lavaan's scaling factors change with its origin.
out$level_difference <- sapply(c("ML", "MLR"), function(estimator) {
  fits <- lapply(c("", "p == q"), function(more)
    sem(paste(levels, more), pupils, cluster = "school", estimator = estimator, bad.marker.crit = 0))
  lavTestLRT(fits[[1]], fits[[2]])[2, "Chisq diff"]
}, simplify = FALSE)

block <- 'efa("e")*f + efa("e")*g =~ x1 + x2 + x3 + x4 + x5 + x6\nh =~ x7 + x8 + x9\nh ~ f + g'
indices <- modindices(sem(block, tests, bad.marker.crit = 0))
out$rotated_indices <- indices[indices$op == "~~" & grepl("^x", indices$lhs), c("lhs", "rhs", "mi")]
write_json(out, "peers.json", digits = 8, auto_unbox = TRUE)
