# Writes direct.json: figures worked out from their definitions, at mirt's estimates, where mirt's own differ
# or, for the bifactor model, take too long.
# Run from the project's root. Every response pattern is listed, and derivatives are numerical.
suppressMessages({library(mirt); library(jsonlite)})
z <- seq(-7, 7, 0.1); w <- dnorm(z) / sum(dnorm(z))
slope <- function(f, x) sapply(seq_along(x), function(i) {
  h <- 1e-5 * (seq_along(x) == i); (f(x + h) - f(x - h)) / 2e-5 })
# `cells(x)` gives each group's probabilities of all patterns, and `data` each group's answers from 0.
statistic <- function(cells, x, data, patterns) {
  margins <- function(y) cbind(do.call(cbind, lapply(seq_len(max(patterns)), function(k) y == k)),
                               combn(ncol(y), 2, function(j) y[, j[1]] * y[, j[2]]))
  m <- margins(patterns); means <- function(x) unlist(lapply(cells(x), function(p) c(p %*% m)))
  e <- unlist(lapply(data, function(y) colMeans(margins(as.matrix(y))))) - means(x)
  W <- as.matrix(Matrix::bdiag(Map(function(p, y) nrow(y) * solve(cov.wt(m, p, method = "ML")$cov), cells(x), data)))
  D <- slope(means, x)
  c(t(e) %*% (W - W %*% D %*% solve(t(D) %*% W %*% D, t(D) %*% W)) %*% e)
}
marginal <- function(traces, patterns)
  c(w %*% Reduce(`*`, lapply(seq_along(traces), function(j) traces[[j]][, patterns[, j] + 1])))
out <- list()

science <- read.csv("tests/data/science.csv")
fit <- mirt(science, 1, "gpcm", TOL = 1e-6, technical = list(NCYCLES = 20000), SE = TRUE, verbose = FALSE)
x <- extract.mirt(fit, "parvec"); patterns <- as.matrix(expand.grid(rep(list(0:3), 4)))
cells <- function(x) list(marginal(apply(matrix(x, 4), 2, simplify = FALSE, function(item) {
  odds <- exp(sweep(outer(item[1] * z, 0:3), 2, c(0, item[-1]), "+")); odds / rowSums(odds) }), patterns))
G <- slope(function(x) apply(matrix(x, 4), 2, function(item) c(item[1], -diff(c(0, item[-1])) / item[1])), x)
out$partial_credit <- list(logl = sum(log(cells(x)[[1]][as.matrix(science - 1) %*% 4^(0:3) + 1])),
  m2 = statistic(cells, x, list(science - 1), patterns),
  se = t(matrix(sqrt(diag(G %*% vcov(fit) %*% t(G))), 4)))

bfi <- read.csv("semkit/datasets/bfi.csv"); N <- paste0("N", 1:5)
whole <- bfi[complete.cases(bfi[N]), ]; cut <- as.data.frame(1 * (whole[N] > 3))
fit <- multipleGroup(cut, 1, factor(whole$gender), TOL = 1e-6, technical = list(NCYCLES = 20000),
                     invariance = c(N, "free_means", "free_var"), verbose = FALSE)
second <- coef(fit, simplify = TRUE)[[2]]; patterns <- as.matrix(expand.grid(rep(list(0:1), 5)))
cells <- function(x) lapply(list(z, x[11] + sqrt(x[12]) * z), function(theta)
  marginal(lapply(1:5, function(j) { p <- plogis(x[j] * theta + x[5 + j]); cbind(1 - p, p) }), patterns))
out$groups <- list(m2 = statistic(cells, c(second$items[, 1:2], second$means, second$cov), split(cut, whole$gender), patterns))

exam <- read.csv("tests/data/exam_patterns.csv"); exam <- exam[rep(seq_len(nrow(exam)), exam$count), 1:10]
items <- fromJSON("tests/reference/item_response/mirt.json")$`3PL`$items
patterns <- as.matrix(expand.grid(rep(list(0:1), 10)))
cells <- function(x) list(marginal(lapply(1:10, function(j) {
  p <- x[20 + j] + (1 - x[20 + j]) * plogis(x[j] * z + x[10 + j]); cbind(1 - p, p) }), patterns))
out$`3PL` <- list(m2 = statistic(cells, c(items$a1, items$d, items$g), list(exam), patterns))

testlets <- read.csv("tests/data/testlets.csv")
fit <- bfactor(testlets, rep(1:3, each = 4), TOL = 1e-5, technical = list(NCYCLES = 20000), quadpts = 25, verbose = FALSE)
items <- coef(fit, simplify = TRUE)$items
z <- seq(-6, 6, 0.3); w <- dnorm(z) / sum(dnorm(z)); own <- as.matrix(expand.grid(rep(list(0:2), 4)))
cells <- function(x) {
  x <- matrix(x, 12)
  list(Reduce(`+`, Map(function(general, weight) weight * Reduce(function(a, b) c(outer(a, b)), lapply(0:2, function(t)
    marginal(lapply(4 * t + 1:4, function(j) {
      above <- plogis(outer(x[j, 1] * general + x[j, 2] * z, x[j, 3:4], "+")); cbind(1, above) - cbind(above, 0) }), own))), z, w)))
}
out$bifactor <- list(logl = extract.mirt(fit, "logLik"), npar = extract.mirt(fit, "nest"), items = as.list(as.data.frame(items)),
  m2 = statistic(cells, c(items[, 1], rowSums(items[, 2:4]), items[, 5:6]), list(testlets), as.matrix(expand.grid(rep(list(0:2), 12)))))
write_json(out, "tests/reference/item_response/direct.json", digits = 8, auto_unbox = TRUE)
