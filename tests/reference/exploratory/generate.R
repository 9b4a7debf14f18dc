# Writes expected.json. Run it from the repository's root: Rscript tests/reference/exploratory/generate.R
suppressMessages({library(lavaan); library(psych); library(GPArotation); library(jsonlite)})
set.seed(1)
data <- list(
  holzinger = read.csv("semkit/datasets/holzinger1939.csv"),
  democracy = read.csv("semkit/datasets/political_democracy.csv"),
  bfi = read.csv("semkit/datasets/bfi.csv")[1:600, ],
  missing = read.csv("tests/data/holzinger1939_missing.csv")
)
scales <- function(letters) paste0(rep(letters, each = 5), 1:5)
block <- function(name, factors, items) {
  paste(paste0("efa('", name, "')*", factors, collapse = " + "), "=~", paste(items, collapse = " + "))
}
two <- block("a", c("f1", "f2"), paste0("x", 1:6))
nine <- block("a", c("f1", "f2", "f3"), paste0("x", 1:9))
three <- block("a", c("f1", "f2", "f3"), scales(c("C", "E", "N")))
target <- 1 * outer(rep(1:3, each = 5), 1:3, "==")
waves <- paste(
  "efa('a')*f1 =~ a1*y1 + a2*y2 + a3*y3 + a4*y4", "efa('b')*f2 =~ a1*y5 + a2*y6 + a3*y7 + a4*y8",
  "f2 ~~ NA*f2", sep = "\n"
)
case <- function(data, model, ...) list(data = data, model = model, options = list(...))
cases <- list(
  geomin = case("bfi", three, missing = "listwise"),
  oblimin_mlm = case("bfi", three, missing = "listwise", rotation = "oblimin", estimator = "MLM"),
  varimax_uls = case("bfi", three, missing = "listwise", rotation = "varimax", estimator = "ULS"),
  parsimax_gls = case("bfi", three, missing = "listwise", rotation = "cf-parsimax", estimator = "GLS"),
  target = case("bfi", three, missing = "listwise", rotation = "target", rotation_args = list(target = target)),
  orthogonal = case("holzinger", nine, rotation_args = list(orthogonal = TRUE, geomin_epsilon = 0.01)),
  bifactor = case("holzinger", nine, rotation = "bigeomin", rotation_args = list(orthogonal = TRUE)),
  kaiser = case("holzinger", nine, rotation = "quartimin", rotation_args = list(row_weights = "kaiser")),
  fiml_mlr = case("missing", nine, missing = "fiml", estimator = "MLR", rotation = "oblimin"),
  ordinal = case("bfi", block("a", c("f1", "f2"), scales(c("C", "N"))), ordered = TRUE, missing = "pairwise"),
  theta = case("bfi", block("a", c("f1", "f2"), scales(c("C", "N"))), ordered = TRUE, missing = "pairwise",
               parameterization = "theta"),
  ordinal_mimic = case("bfi", paste(block("a", c("f1", "f2"), scales(c("C", "N"))), "\nf1 + f2 ~ gender"),
                       ordered = scales(c("C", "N")), missing = "pairwise"),
  predictors = case("holzinger", paste(two, "\nspeed =~ x7 + x8 + x9\nspeed ~ a*f1 + b*f2\nd := a - b")),
  mediators = case("holzinger", paste(two, "\nspeed =~ x7 + x8 + x9\nspeed ~ f1 + f2\nf1 + f2 ~ ageyr")),
  two_blocks = case("bfi", paste(block("a", c("f1", "f2"), scales(c("C", "N"))),
                                 block("b", c("g1", "g2"), c(paste0("A", 2:5), "O1", "O3", "O4")), sep = "\n"), missing = "listwise"),
  residual_covariance = case("holzinger", paste(nine, "\nx2 ~~ x7")),
  waves = case("democracy", waves),
  configural = case("holzinger", two, group = "school", rotation = "oblimin"),
  scalar = case("holzinger", two, group = "school", group_equal = c("loadings", "intercepts")),
  factor_moments = case("holzinger", two, group = "school",
                        group_equal = c("loadings", "lv.variances", "lv.covariances")),
  heywood = case("democracy", block("a", paste0("f", 1:4), c(paste0("y", 1:8), paste0("x", 1:3))),
                 bounds = "pos.var", rotation = "varimax")
)
fitted <- lapply(cases, function(case) {
  options <- case$options
  fit <- do.call(sem, c(list(case$model, data[[case$data]], bad.marker.crit = 0), options))
  rows <- parameterEstimates(fit)
  measures <- fitMeasures(fit)
  c(case, list(
    estimates = as.list(rows[intersect(c("lhs", "op", "rhs", "group", "est", "se"), names(rows))]),
    measures = as.list(measures[intersect(c("npar", "df", "chisq", "chisq.scaled", "cfi"), names(measures))])
  ))
})

# Other rotations of the same standardized loadings, by GPArotation and stats
items <- na.omit(data$bfi[scales(c("A", "C", "E", "N"))])
unrotated <- unclass(factanal(items, 4, rotation = "none", control = list(opt = list(factr = 10)))$loadings)
best <- function(rotate, ...) unname(unclass(rotate(unrotated, ..., randomStarts = 30, eps = 1e-7, maxit = 5000)$loadings))
strict <- 0.6 * outer(rep(1:4, each = 5), 1:4, "==")
strict[c(1, 9:12), ] <- NA
rotation <- function(name, loadings, ...) list(rotation = name, rotation_args = list(...), loadings = loadings)
rotations <- list(
  rotation("geomin", best(geominQ, delta = 0.01), geomin_epsilon = 0.01),
  rotation("oblimin", best(oblimin, gam = -0.5), oblimin_gamma = -0.5),
  rotation("quartimin", best(quartimin)),
  rotation("quartimax", best(quartimax)),
  rotation("varimax", best(Varimax, normalize = TRUE)),
  rotation("orthomax", best(cfT, kappa = 2 / 20), orthomax_gamma = 2),
  rotation("cf", best(cfQ, kappa = 0.3), cf_gamma = 0.3),
  rotation("cf-varimax", best(cfQ, kappa = 1 / 20)),
  rotation("cf-equamax", best(GPArotation::equamax), orthogonal = TRUE),
  rotation("cf-parsimax", best(GPArotation::parsimax), orthogonal = TRUE),
  rotation("cf-facparsim", best(cfQ, kappa = 1)),
  rotation("biquartimin", best(GPArotation::bifactorT), orthogonal = TRUE),
  rotation("biquartimin", best(GPArotation::bifactorQ)),
  rotation("bigeomin", best(bigeominQ, delta = 0.01), geomin_epsilon = 0.01),
  rotation("target.strict", best(GPArotation::targetQ, Target = strict), target = strict),
  rotation("promax", unname(unclass(promax(varimax(unrotated, eps = 1e-14)$loadings, m = 3)$loadings)), promax_kappa = 3),
  rotation("none", unrotated %*% svd(unrotated)$v)
)

kmo <- KMO(items)
components <- prcomp(items)
noise <- replicate(2000, eigen(cor(matrix(rnorm(nrow(items) * 20), ncol = 20)), only.values = TRUE)$values)
reduced <- cor(items)
diag(reduced) <- smc(reduced)

# Bollen's (1990) statistic for two of the three tetrads of four items, written out
s <- cov(data$democracy[paste0("y", 1:4)])
pairs <- t(combn(4, 2))
gamma <- s[pairs[, 1], pairs[, 1]] * s[pairs[, 2], pairs[, 2]] + s[pairs[, 1], pairs[, 2]] * s[pairs[, 2], pairs[, 1]]
tau <- c(s[1, 2] * s[3, 4] - s[1, 3] * s[2, 4], s[1, 2] * s[3, 4] - s[1, 4] * s[2, 3])
slopes <- rbind(c(s[3, 4], -s[2, 4], 0, 0, -s[1, 3], s[1, 2]), c(s[3, 4], 0, -s[2, 3], -s[1, 4], 0, s[1, 2]))
variance <- slopes %*% gamma %*% t(slopes) / 75

write_json(list(
  versions = sapply(c("lavaan", "GPArotation", "psych"), function(p) paste(p, packageVersion(p))),
  lavaan = fitted,
  rotations = rotations,
  kmo = list(overall = kmo$MSA, items = unname(kmo$MSAi)),
  bartlett = cortest.bartlett(cor(items), nrow(items)),
  covariance_pca = list(eigenvalues = components$sdev^2, scores = unname(components$x[1:3, 1:2])),
  correlation_scores = unname(prcomp(items, scale. = TRUE)$x[1:3, 1:2]),
  noise = list(mean = rowMeans(noise), threshold = apply(noise, 1, quantile, 0.95)),
  reduced_eigenvalues = eigen(reduced)$values,
  tetrads = list(statistic = drop(tau %*% solve(variance, tau)), z = tau / sqrt(diag(variance)))
), "tests/reference/exploratory/expected.json", auto_unbox = TRUE, digits = I(7), na = "null")
