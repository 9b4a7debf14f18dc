# Writes expected.json: Rscript generate.R, from this folder. The data's sources are in ../links, ../twolevel,
# ../item_response and the architecture page.
suppressMessages({library(lavaan); library(mirt)})
read <- function(name) read.csv(file.path("../../data", paste0(name, ".csv")))
results <- list(versions = sapply(c("lavaan", "mirt"), function(x) format(packageVersion(x)), simplify = FALSE))
indices <- function(fit) {
  table <- modindices(fit)
  table[intersect(c("lhs", "op", "rhs", "level", "mi", "epc", "sepc.all"), names(table))]
}

tests <- read("holzinger1939_ordinal")
results$normal <- indices(cfa("a =~ x1 + x2 + x3; b =~ x4 + x5 + x6; c =~ x7 + x8 + x9", tests))

fit <- sem("a =~ x1 + x2 + x3; b =~ x4 + x5 + x6; b ~ a + ageyr", tests, meanstructure = TRUE)
results$residuals <- lapply(lavResiduals(fit, type = "raw", h1.acov = "structured")[c("cov", "cov.z")], unclass)

levels <- "level: 1\nfw =~ y1 + a*y2 + b*y3 + y4; fw ~ x1\nlevel: 2\nfb =~ y1 + a*y2 + b*y3 + y4; fb ~ w1"
fit <- sem(levels, read("pupils"), cluster = "school")
results$levels <- list(model = levels, indices = suppressWarnings(indices(fit)))
for (kind in c("expected", "observed")) {
  test <- lavTestScore(fit, information = kind)
  results$levels[[kind]] <- c(test$test$X2, test$uni$X2)
}

# Rao's test uses the expected information.
rao <- function(smaller, larger, family, data) {
  exact <- glm.control(epsilon = 1e-13)
  anova(glm(smaller, family, data, control = exact), glm(larger, family, data, control = exact), test = "Rao")$Rao[2]
}
births <- read("birthweight")
results$rao <- list(
  logit = rao(low ~ lwt, low ~ lwt + smoke + age, binomial, births),
  probit = rao(low ~ lwt, low ~ lwt + smoke + age, binomial("probit"), births),
  poisson = rao(ftv ~ lwt, ftv ~ lwt + smoke + age, poisson, births)
)

# A Rasch model's slopes, from the table of all patterns. mirt gives the estimates; its lagrange() is not used,
# because it departs from this definition by up to 40%.
answers <- as.matrix(read("lsat7"))
rasch <- mirt(answers, 1, "Rasch", TOL = 1e-10, verbose = FALSE, technical = list(NCYCLES = 5000))
estimates <- coef(rasch, simplify = TRUE)
patterns <- as.matrix(expand.grid(rep(list(0:1), 5)))
counts <- tabulate(1 + answers %*% 2^(0:4), 32)
z <- seq(-8, 8, 0.1)
slope_tests <- function(items) {
  chances <- function(theta) {
    lines <- outer(replace(rep(1, 5), items, theta[-(1:6)]), z * sqrt(theta[6])) + theta[1:5]
    drop(exp(sweep(patterns %*% lines, 2, colSums(log1p(exp(lines))))) %*% (0.1 * dnorm(z)))
  }
  theta <- c(estimates$items[, "d"], estimates$cov, rep(1, length(items)))
  scores <- numDeriv::jacobian(function(at) log(chances(at)), theta)
  test <- function(information) drop(counts %*% scores %*% solve(information, t(counts %*% scores)))
  list(
    items = as.list(colnames(answers)[items]),
    expected = test(sum(counts) * crossprod(scores * sqrt(chances(theta)))),
    observed = test(-numDeriv::hessian(function(at) sum(counts * log(chances(at))), theta))
  )
}
results$rasch <- lapply(list(3, 5, 1:3), slope_tests)

jsonlite::write_json(results, "expected.json", auto_unbox = TRUE, digits = 8)
