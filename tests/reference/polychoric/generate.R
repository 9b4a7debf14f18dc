# Writes lavaan's sample statistics and their Gamma for each row of cases.csv. Run from the repository root.
# In each file, column 1 holds the statistics and the rest is Gamma, in semkit's order and signs.
library(lavaan)

folder <- "tests/reference/polychoric"
words <- function(text) strsplit(text, " ")[[1]]

# tests/test_polychoric.py makes the same changes to the data.
prepare <- function(case) {
  data <- read.csv("tests/data/holzinger1939_ordinal.csv")
  row <- seq_len(nrow(data))
  data$weight <- 1 + row %% 4
  data$rare <- as.integer(data$o4 == 4 & data$b5 == 1 & row %% 2 == 0)
  data$fine <- round(2 * data$x6)
  if (case$missing) {
    for (j in seq_along(words(case$variables))) data[(row - j) %% 11 < 2, words(case$variables)[j]] <- NA
  }
  # lavaan stops with an error when these models have both weights and covariates.
  if (case$weights == "replicated") data[rep(row, data$weight), ] else data
}

statistics <- function(case) {
  y <- words(case$variables)
  x <- words(case$covariates)
  continuous <- startsWith(y, "x")
  model <- c(combn(y, 2, paste, collapse = " ~~ "), outer(y, x, paste, sep = " ~ "))
  weighted <- case$weights %in% c("design", "frequency")
  fit <- sem(
    model, prepare(case), ordered = y[!continuous], missing = "pairwise", do.fit = FALSE,
    sampling.weights = if (weighted) "weight",
    sampling.weights.type = if (weighted) case$weights else "design"
  )
  stopifnot(identical(lavNames(fit, "ov.nox"), y), identical(lavNames(fit, "ov.x"), x))
  values <- lavInspect(fit, "wls.obs")
  # lavaan lists means among the thresholds, negated, and slopes covariate by covariate.
  is_mean <- lavInspect(fit, "th.idx") == 0
  slopes <- length(is_mean) + t(matrix(seq_len(length(y) * length(x)), length(y)))
  order <- c(which(!is_mean), which(is_mean), slopes)
  order <- c(order, (length(order) + 1):length(values))
  sign <- ifelse(seq_along(values) %in% which(is_mean), -1, 1)
  cbind((sign * values)[order], (outer(sign, sign) * lavInspect(fit, "gamma"))[order, order])
}

cases <- read.csv(file.path(folder, "cases.csv"), colClasses = c(missing = "logical"))
for (i in seq_len(nrow(cases))) {
  path <- file.path(folder, paste0(cases$name[i], ".csv"))
  writeLines(paste("# lavaan", packageVersion("lavaan")), path)
  table <- signif(statistics(cases[i, ]), 8)
  write.table(table, path, append = TRUE, sep = ",", row.names = FALSE, col.names = FALSE)
}
