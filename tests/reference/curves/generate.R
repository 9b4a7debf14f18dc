# References for individually varying times: Rscript tests/reference/curves/generate.R, from the project's root.
# lme4 and nlme give estimates and log-likelihoods. The standard errors come from numerical derivatives of
# the likelihood written out below, person by person, at lme4's estimates.
suppressMessages({
  library(lme4)
  library(numDeriv)
  library(jsonlite)
})
visits <- transform(read.csv("tests/data/visits.csv"), t = age - 10, before = pmin(age, 11) - 10, after = pmax(age - 11, 0))
control <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))

errors_of <- function(fit, estimates) {
  X <- getME(fit, "X")
  Z <- getME(fit, "mmList")[[1]]
  y <- getME(fit, "y")
  persons <- split(seq_along(y), getME(fit, "flist")[[1]])
  by_person <- function(theta) {
    G <- matrix(0, ncol(Z), ncol(Z))
    G[lower.tri(G, diag = TRUE)] <- theta[(ncol(X) + 1):(length(theta) - 1)]
    G <- G + t(G) - diag(diag(G))
    residual <- y - X %*% theta[seq_len(ncol(X))]
    sapply(persons, function(rows) {
      V <- Z[rows, , drop = FALSE] %*% G %*% t(Z[rows, , drop = FALSE]) + diag(tail(theta, 1), length(rows))
      -0.5 * (determinant(V)$modulus + sum(residual[rows] * solve(V, residual[rows])))
    })
  }
  bread <- solve(-hessian(function(theta) sum(by_person(theta)), estimates, method.args = list(d = 0.02)))
  meat <- crossprod(jacobian(by_person, estimates))
  list(observed = sqrt(diag(bread)), sandwich = sqrt(diag(bread %*% meat %*% bread)))
}

# `means` names the fixed effects as semkit does, and `factors` the random ones.
mixed <- function(formula, means, factors, data = visits) {
  fit <- lmer(formula, data, REML = FALSE, control = control)
  G <- VarCorr(fit)$id
  lower <- lower.tri(G, diag = TRUE)
  estimates <- unname(c(fixef(fit), G[lower], sigma(fit)^2))
  names <- c(means, paste0(factors[col(G)[lower]], "~~", factors[row(G)[lower]]), "score_1~~score_1")
  results <- list(name = names, est = estimates, expected = unname(sqrt(diag(as.matrix(vcov(fit))))))
  c(results, errors_of(fit, estimates), logl = as.numeric(logLik(fit)), aic = AIC(fit))
}

line <- score ~ t + (t | id)
line_means <- c("i~1", "s~1")
autocorrelated <- nlme::lme(
  score ~ t, random = ~ t | id, correlation = nlme::corAR1(form = ~ visit | id), data = visits, method = "ML",
  control = nlme::lmeControl(msTol = 1e-12, msMaxIter = 500)
)
# Five of the sleep study's days, at gaps that are no multiples of each other.
uneven <- nlme::lme(
  Reaction ~ Days, random = ~ 1 | Subject, correlation = nlme::corCAR1(0.5, ~ Days | Subject),
  data = subset(sleepstudy, Days %in% c(0, 2, 5, 7, 9)), method = "ML", control = nlme::lmeControl(msTol = 1e-12)
)
write_json(list(
  versions = list(lme4 = as.character(packageVersion("lme4")), nlme = as.character(packageVersion("nlme"))),
  linear = mixed(line, line_means, c("i", "s")),
  quadratic = mixed(score ~ t + I(t^2) + (t + I(t^2) | id), c(line_means, "q~1"), c("i", "s", "q")),
  piecewise = mixed(score ~ before + after + (before + after | id), c("i~1", "s1~1", "s2~1"), c("i", "s1", "s2")),
  covariates = mixed(
    score ~ t * treated + stress + (t | id), c(line_means, "i~treated", "score_1~stress_1", "s~treated"), c("i", "s")
  ),
  north = mixed(line, line_means, c("i", "s"), subset(visits, site == "north")),
  south = mixed(line, line_means, c("i", "s"), subset(visits, site == "south")),
  uneven = list(logl = as.numeric(logLik(uneven))),
  autocorrelated = list(
    rho = unname(coef(autocorrelated$modelStruct$corStruct, unconstrained = FALSE)),
    logl = as.numeric(logLik(autocorrelated))
  )
), "tests/reference/curves/mixed.json", auto_unbox = TRUE, digits = I(9), pretty = TRUE)
