# Writes expected.json: Rscript generate.R with MASS, lme4 and mclust, then again with poLCA, from this folder.
#
# The data are from R's MASS (birthweight: Hosmer and Lemeshow, 1989; absences: Quine, in Aitkin, 1978;
# epilepsy: Thall and Vail, 1990; bacteria: Leach, 2000), poLCA (carcinoma: Agresti, 2002; cheating: Dayton, 1998)
# and datasets (penguins: Gorman, Williams and Fraser, 2014).
read <- function(name) read.csv(file.path("../../data", paste0(name, ".csv")))
results <- if (file.exists("expected.json")) jsonlite::read_json("expected.json") else list()
entry <- function(logl, est, se = NULL) list(logl = as.numeric(logl), est = as.list(est), se = as.list(se))
named <- function(values, names) setNames(as.numeric(values), names)
regression <- function(fit, names, signs = 1) {
  entry(logLik(fit), named(coef(fit) * signs, names), named(sqrt(diag(vcov(fit))), names))
}
set.seed(1)

if (requireNamespace("lme4", quietly = TRUE)) {
  births <- read("birthweight")
  exact <- glm.control(epsilon = 1e-13)
  rows <- c("low | t1", "low ~ lwt", "low ~ smoke")
  logit <- glm(low ~ lwt + smoke, binomial, births, control = exact)
  results$logit <- regression(logit, rows, c(-1, 1, 1))
  # glm's errors are from the expected information, which only the canonical links share with the observed one.
  probit <- glm(low ~ lwt + smoke, binomial("probit"), births, control = exact)
  results$probit <- entry(logLik(probit), named(coef(probit) * c(-1, 1, 1), rows))
  scores <- model.matrix(logit) * residuals(logit, "response")
  sandwich <- function(totals) named(sqrt(diag(vcov(logit) %*% crossprod(totals) %*% vcov(logit))), rows)
  results$robust <- entry(logLik(logit), results$logit$est, sandwich(scores))
  ages <- length(unique(births$age))
  results$cluster <- entry(logLik(logit), results$logit$est, sandwich(rowsum(scores, births$age)) * sqrt(ages / (ages - 1)))
  results$poisson <- regression(glm(ftv ~ age, poisson, births, control = exact), c("ftv ~1 ", "ftv ~ age"))
  ordinal <- MASS::polr(factor(pmin(ftv, 2)) ~ age + smoke, births, Hess = TRUE, control = list(reltol = 1e-14))
  rows <- c("visits ~ age", "visits ~ smoke", "visits | t1", "visits | t2")
  results$ordinal <- entry(logLik(ordinal), named(c(coef(ordinal), ordinal$zeta), rows), named(sqrt(diag(vcov(ordinal))), rows))
  spread <- MASS::glm.nb(days ~ male + slow, read("absences"), control = glm.control(1e-12, 100))
  results$negative_binomial <- entry(
    logLik(spread), named(c(coef(spread), 1 / spread$theta), c("days ~1 ", "days ~ male", "days ~ slow", "days ~~ days"))
  )

  long <- function(wide, columns, times) {
    na.omit(data.frame(id = seq_len(nrow(wide)), drug = wide$drug, y = unlist(wide[columns]), time = rep(times, each = nrow(wide))))
  }
  curve <- function(data, family, constant = 0) {
    fit <- lme4::glmer(y ~ drug + time + (1 | id), data, family, nAGQ = 40, control = lme4::glmerControl("bobyqa"))
    rows <- c("i ~1 ", "i ~ drug", "s ~1 ")
    est <- named(c(lme4::fixef(fit), lme4::VarCorr(fit)$id), c(rows, "i ~~ i"))
    entry(logLik(fit) + constant, est, named(sqrt(diag(as.matrix(vcov(fit)))), rows))
  }
  results$binary_curve <- curve(long(read("bacteria"), 1:5, c(0, 2, 4, 6, 11)), binomial)
  seizures <- long(read("epilepsy"), 1:4, 0:3)
  # With nAGQ > 1, lme4 measures the log-likelihood from the saturated model's.
  results$count_curve <- curve(seizures, poisson, sum(dpois(seizures$y, seizures$y, log = TRUE)))

  suppressMessages(library(mclust))
  penguins <- read("penguins")
  for (structure in c("EEI", "VVI", "EEE", "VVV")) {
    fits <- replicate(60, simplify = FALSE, {
      centres <- scale(penguins)[sample(nrow(penguins), 3), ]
      nearest <- max.col(scale(penguins) %*% t(centres) - rep(rowSums(centres^2) / 2, each = nrow(penguins)))
      me(penguins, structure, unmap(nearest, groups = 1:3), control = emControl(tol = 1e-13))
    })
    best <- fits[[which.max(sapply(fits, `[[`, "loglik"))]]
    by_size <- order(-best$parameters$pro)
    results[[structure]] <- list(logl = best$loglik, shares = best$parameters$pro[by_size], means = t(best$parameters$mean[, by_size]))
  }
}

if (requireNamespace("poLCA", quietly = TRUE)) {
  classes <- function(formula, data, count) {
    fit <- poLCA::poLCA(formula, data, count, nrep = 40, tol = 1e-12, maxiter = 1e4, verbose = FALSE)
    by_size <- order(-colMeans(fit$posterior))
    first <- sapply(fit$probs, function(item) item[by_size, 1])
    list(logl = fit$llik, npar = fit$npar, shares = colMeans(fit$posterior)[by_size], first = first, posterior = fit$posterior[c(1, 60, 118), by_size])
  }
  results$carcinoma <- classes(cbind(a, b, c, d, e, f, g) ~ 1, read("carcinoma"), 3)
  results$cheating <- classes(cbind(lieexam, liepaper, fraud, copyexam) ~ gpa, na.omit(read("cheating")), 2)
}
jsonlite::write_json(results, "expected.json", auto_unbox = TRUE, digits = 8)
