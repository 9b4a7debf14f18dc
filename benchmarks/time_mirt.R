# Times an item response model in R's mirt, with standard errors from the observed information.
suppressMessages(library(mirt))
source("timing.R")

traits <- indicators(job$model)
pattern <- sapply(traits, function(items) names(data) %in% items)
settings <- c(list(data = quote(data), SE = TRUE, verbose = FALSE), job$settings)
fitted <- if (isTRUE(job$options$orthogonal)) {
  # bfactor() integrates over two dimensions, however many specific factors there are.
  function() do.call(bfactor, c(settings, list(model = max.col(pattern[, -1]))))
} else {
  function() do.call(mirt, c(settings, list(model = mirt.model(pattern, COV = diag(ncol(pattern)) == 0))))
}
run <- timed(function() {
  fit <- fitted()
  list(parts = coef(fit, printSE = TRUE), logl = extract.mirt(fit, "logLik"))
})

rows <- function(lhs, op, rhs, part, sign = 1) {
  data.frame(lhs, op, rhs, block = 1, est = sign * part[1, ], se = part[2, ], row.names = NULL)
}
item_rows <- function(item) {
  part <- run$result$parts[[item]]
  own <- which(pattern[names(data) == item, ])
  intercepts <- part[, startsWith(colnames(part), "d"), drop = FALSE]
  rbind(
    rows(names(traits)[own], "=~", item, part[, own, drop = FALSE]),
    rows(item, "|", paste0("t", seq_len(ncol(intercepts))), intercepts, sign = -1)
  )
}
estimates <- do.call(rbind, lapply(names(data), item_rows))
if (length(traits) > 1 && !isTRUE(job$options$orthogonal)) {
  pairs <- combn(length(traits), 2)
  part <- run$result$parts$GroupPars[, paste0("COV_", pairs[2, ], pairs[1, ]), drop = FALSE]
  estimates <- rbind(estimates, rows(names(traits)[pairs[1, ]], "~~", names(traits)[pairs[2, ]], part))
}
write_answer(run$timing, measures = list(logl = run$result$logl), estimates = estimates)
