# Writes peers.json. Run from the project's root: Rscript tests/reference/linkscores/generate.R
# The data are those in semkit/datasets and tests/data.
suppressMessages({library(mirt); library(lavaan); library(jsonlite)})
plain <- function(x) unname(as.matrix(x))
bfi <- read.csv("semkit/datasets/bfi.csv")
items <- paste0("N", 1:5)
complete <- bfi[complete.cases(bfi[items]), ]
out <- list(versions = paste("mirt", packageVersion("mirt"), "and lavaan", packageVersion("lavaan")))

irt <- function(data, type, patterns, model = 1, points = 101) {
  fit <- mirt(data, model, type, quadpts = points, TOL = 1e-7, verbose = FALSE, technical = list(NCYCLES = 9000))
  methods <- c(eap = "EAP", map = "MAP", ml = "ML")
  scores <- lapply(methods, function(m) plain(fscores(fit, method = m, response.pattern = patterns, quadpts = points)))
  c(list(patterns = plain(patterns)), scores)
}
patterns <- rbind(c(6, 3, 2, 6, 4), c(1, 2, 1, 1, 1), c(NA, 5, NA, 2, 6), c(3, NA, NA, NA, NA), c(5, 6, 6, 6, 6))
for (type in c("graded", "gpcm", "nominal")) out[[type]] <- irt(complete[items], type, patterns)
merged <- complete[items]
merged$N1 <- match(replace(merged$N1, merged$N1 == 3, 2), c(1, 2, 4, 5, 6))
out$merged <- irt(merged, "graded", rbind(c(5, 3, 2, 6, 4)))$eap
out$binary <- irt(1 * (complete[items] > 3), "2PL", rbind(c(1, 0, 0, 0, 0), c(1, 1, 0, 1, 1), c(NA, 0, 1, NA, 1)))
two <- bfi[1:600, c("N1", "N2", "N3", "N4", "C1", "C2", "C3")]
out$two <- irt(two, "graded", as.matrix(two[c(1:4, 63), ]), mirt.model("N = 1-4\nC = 5-7\nCOV = N*C"), 41)

hs <- read.csv("tests/data/holzinger1939_ordinal.csv")
three <- "visual =~ o1 + o2 + o3\ntextual =~ o4 + o5 + o6\nspeed =~ o7 + o8 + o9"
modes <- function(...) {
  fit <- cfa(three, hs, ordered = TRUE, bad.marker.crit = 0, ...)
  plain(lavPredict(fit, assemble = TRUE)[c(1:4, 298:301), c("visual", "textual", "speed")])
}
out$delta <- modes()
out$theta <- modes(parameterization = "theta")
out$groups <- modes(group = "school", group.equal = c("loadings", "thresholds", "intercepts"))
# Where items have intercepts, lavPredict() misses the modes, so they are found from lavaan's estimates.
shifted <- cfa(three, hs, ordered = TRUE, bad.marker.crit = 0, group = "school",
               group.equal = c("loadings", "thresholds"))
m <- lavInspect(shifted, "est")[[2]]
out$intercepts <- t(sapply(298:301, function(i) {
  y <- unlist(hs[i, paste0("o", 1:9)])
  cuts <- cbind(-Inf, matrix(m$tau, 9, byrow = TRUE), Inf)
  loss <- function(f) {
    below <- function(k) pnorm(cuts[cbind(1:9, k)], m$nu + m$lambda %*% f, sqrt(diag(m$theta)))
    mahalanobis(f, c(m$alpha), m$psi) / 2 - sum(log(below(y + 1) - below(y)))
  }
  optim(c(0, 0, 0), loss, method = "BFGS", control = list(reltol = 1e-14))$par
}))

tal <- read.csv("semkit/datasets/tal_or.csv")
moderated <- sem("reaction ~ b1*pmi + import + b3*pmi:import\nlow := b1 + 2*b3\nhigh := b1 + 6*b3", tal)
out$slopes <- plain(subset(parameterEstimates(moderated), op == ":=")[c("est", "se")])
write_json(out, "tests/reference/linkscores/peers.json", digits = 7, auto_unbox = TRUE, na = "null")
