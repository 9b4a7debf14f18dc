# Times latent classes of binary items in poLCA.
suppressMessages(library(poLCA))
source("timing.R")

formula <- as.formula(sprintf("cbind(%s) ~ 1", toString(names(data))))
codes <- data + 1
run <- timed(function() {
  poLCA(formula, codes, nclass = job$options$classes, nrep = job$options$starts, verbose = FALSE)
})

# Its errors come from the outer product of the scores, not the observed information, and are not compared.
logits <- sapply(run$result$probs, function(item) qlogis(item[, 2]))
estimates <- data.frame(
  lhs = names(data)[col(logits)], op = "~1", rhs = "", block = c(row(logits)), est = c(logits)
)
write_answer(run$timing, measures = list(logl = run$result$llik), estimates = estimates)
