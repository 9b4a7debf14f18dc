# Times a factor model of simple structure, or a linear growth mixture, in OpenMx.
suppressMessages(library(OpenMx))
source("timing.R")
mxOption(key = "Number of Threads", value = as.integer(Sys.getenv("OMP_NUM_THREADS", parallel::detectCores())))

# A label names its parameter as "lhs_kind_rhs_class"; class 0 stands for all.
OPS <- c(by = "=~", with = "~~", mean = "~1")
label <- function(lhs, kind, rhs = "", class = 1) paste(lhs, kind, rhs, class, sep = "_")
variances <- function(names, values, class = 1) {
  mxPath(names, arrows = 2, values = values, labels = label(names, "with", names, class))
}
covariances <- function(names, class = 1) {
  pairs <- combn(names, 2)
  mxPath(pairs[1, ], pairs[2, ], arrows = 2, values = 0, labels = label(pairs[1, ], "with", pairs[2, ], class))
}
means <- function(names, values, class = 1) {
  mxPath("one", names, values = values, labels = label(names, "mean", "", class))
}

factor_model <- function() {
  factors <- indicators(job$model)
  items <- data[unlist(factors)]
  halves <- sapply(items, var, na.rm = TRUE) / 2
  loadings <- Map(function(factor, own) {
    mxPath(factor, own, free = own != own[1], values = 1, labels = label(factor, "by", own))
  }, names(factors), factors)
  model <- mxModel(
    type = "RAM", manifestVars = names(items), latentVars = names(factors), unname(loadings),
    variances(names(items), halves), variances(names(factors), halves[sapply(factors, `[`, 1)]),
    covariances(names(factors))
  )
  if (!anyNA(items)) {
    # Moments are far quicker than rows.
    model <- mxModel(model, mxData(cov(items), "cov", numObs = nrow(items)))
    return(c(summary(mxRun(model, silent = TRUE)), of = "moments"))
  }
  # OpenMx is spared the saturated model, so it gives no test of fit here.
  model <- mxModel(model, means(names(items), colMeans(items, na.rm = TRUE)), mxData(items, "raw"))
  summary(mxRun(model, silent = TRUE))
}

growth_mixture <- function() {
  waves <- names(data)
  classes <- seq_len(job$options$classes)
  curve <- function(class) {
    # Each class starts at the line through the first and last waves of a random row.
    ends <- unlist(data[sample(nrow(data), 1), c(1, length(waves))])
    mxModel(
      paste0("class", class), type = "RAM", manifestVars = waves, latentVars = c("i", "s"),
      mxPath("i", waves, free = FALSE, values = 1),
      mxPath("s", waves, free = FALSE, values = seq_along(waves) - 1),
      variances(waves, var(data[[1]]) / 2, 0), variances(c("i", "s"), var(data[[1]]) / c(2, 10), 0),
      covariances(c("i", "s"), 0), means(c("i", "s"), c(ends[1], diff(ends) / (length(waves) - 1)), class),
      mxFitFunctionML(vector = TRUE)
    )
  }
  from_random_start <- function(start) {
    model <- mxModel(
      "mixture", lapply(classes, curve), mxData(data, "raw"),
      mxMatrix("Full", 1, length(classes), free = classes > 1, values = 0, name = "weights"),
      mxExpectationMixture(paste0("class", classes), scale = "softmax"), mxFitFunctionML()
    )
    search <- mxModel(model, mxComputeGradientDescent())
    tryCatch(mxRun(search, silent = TRUE, suppressWarnings = TRUE), error = function(error) NULL)
  }
  fits <- Filter(Negate(is.null), lapply(seq_len(job$options$starts), from_random_start))
  best <- fits[[which.min(sapply(fits, function(fit) fit$output$fit))]]
  # Only the best start gets standard errors.
  errors <- mxComputeSequence(list(mxComputeNumericDeriv(), mxComputeStandardError(), mxComputeReportDeriv()))
  list(parameters = summary(mxRun(mxModel(best, errors), silent = TRUE))$parameters,
       Minus2LogLikelihood = best$output$fit)
}

run <- timed(if (is.null(job$options$classes)) factor_model else growth_mixture)
table <- subset(run$result$parameters, matrix != "weights")
parts <- do.call(rbind, strsplit(table$name, "_"))
estimates <- data.frame(
  lhs = parts[, 1], op = unname(OPS[parts[, 2]]), rhs = parts[, 3], block = pmax(as.integer(parts[, 4]), 1),
  est = table$Estimate, se = table$Std.Error
)
# The likelihood of moments leaves out the normal density's constant.
cells <- nrow(data) * length(unlist(indicators(job$model)))
constant <- if (identical(run$result[["of"]], "moments")) cells * log(2 * pi) else 0
logl <- -(run$result$Minus2LogLikelihood + constant) / 2
write_answer(run$timing, measures = list(logl = logl), estimates = estimates)
