# Times one job in lavaan.
suppressMessages(library(lavaan))
source("timing.R")

settings <- modifyList(as.list(job$options), c(job$settings, list(bad_marker_crit = 0)))
names(settings) <- gsub("_", ".", names(settings))
fitted <- function(...) do.call(job$kind, c(list(model = job$model, data = quote(data), ...), settings))

rows <- function(table) {
  table <- as.data.frame(table)
  if (is.null(table$block)) table$block <- 1
  table[c("lhs", "op", "rhs", "block", "est", "se")]
}

time_fit <- function() {
  run <- timed(function() {
    fit <- fitted()
    list(table = parameterEstimates(fit, standardized = TRUE), measures = fitMeasures(fit))
  })
  measures <- as.list(unclass(run$result$measures))
  names(measures) <- gsub(".", "_", names(measures), fixed = TRUE)
  write_answer(run$timing, measures = measures, estimates = rows(run$result$table))
}

time_bootstrap <- function() {
  work <- function(fit) {
    table <- parTable(fit)
    table <- table[c(which(table$free > 0), which(table$op == ":=")), ]
    draws <- na.omit(bootstrapLavaan(fit, R = job$draws, FUN = "coef"))
    if (any(table$op == ":=")) draws <- cbind(draws, t(apply(draws, 1, fit@Model@def.function)))
    table$se <- apply(draws, 2, sd)
    list(table = table, limits = apply(draws, 2, quantile, c(0.025, 0.975)), kept = nrow(draws))
  }
  # Draws inherit the fit's options, so these spare them all but the estimates.
  run <- timed(work, function() list(fitted(se = "none", test = "none", baseline = FALSE, h1 = FALSE)))
  write_answer(run$timing, estimates = rows(run$result$table), kept = run$result$kept)
}

time_modification_indices <- function() {
  run <- timed(modificationIndices, function() list(fitted()))
  write_answer(run$timing, values = with(run$result, setNames(as.list(mi), paste(lhs, op, rhs))))
}

time_scores <- function() {
  run <- timed(lavPredict, function() list(fitted()))
  shown <- run$result[seq(1, nrow(data), by = job$stride), ]
  names <- paste(colnames(shown)[col(shown)], row(shown))
  write_answer(run$timing, values = setNames(as.list(shown), names))
}

get(paste0("time_", job$task))()
