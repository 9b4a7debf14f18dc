# Simulates a panel with gaps, and writes depmixS4's fits of it and of panel_states.csv. Run it from tests/.
library(depmixS4)
set.seed(1)
n <- 250
mixed <- data.frame(x = round(rnorm(n), 2))
state <- rbinom(n, 1, plogis(-0.8 + 0.6 * mixed$x))
for (t in 1:3) {
  wave <- data.frame(u = 1 + rbinom(n, 2, 0.25 + 0.5 * state), k = rpois(n, 1 + 2 * state),
                     y = round(rnorm(n, 10 + 2 * state, 1 + 0.4 * state), 2))
  wave[matrix(runif(3 * n) < 0.08, n)] <- NA
  mixed[paste0(names(wave), t)] <- wave
  state <- rbinom(n, 1, plogis(-2 + 0.7 * t + 2 * state - 0.5 * mixed$x))
}
write.csv(mixed, "data/panel_mixed.csv", row.names = FALSE, na = "", quote = FALSE)

long <- function(wide, items, waves) {
  data.frame(sapply(items, function(y) c(t(wide[paste0(y, 1:waves)]))))
}
best <- function(model) {
  fits <- lapply(1:5, function(start) fit(model, emcontrol = em.control(tol = 1e-13, maxit = 5000), verbose = FALSE))
  fits[[which.max(sapply(fits, logLik))]]
}
# The moves' probabilities at one row of the long data, with the states by falling share at the first wave
moves <- function(found, row) {
  by_size <- order(-colMeans(found@init))
  t(sapply(found@transition, function(from) predict(from)[row, ]))[by_size, by_size]
}
measures <- function(found) list(logl = c(logLik(found)), npar = freepars(found))

states <- long(read.csv("data/panel_states.csv"), c("a", "b", "c"), 4)
states[] <- lapply(states, factor)
plain <- best(depmix(list(a ~ 1, b ~ 1, c ~ 1), states, nstates = 2, ntimes = rep(4, 400),
                     family = rep(list(multinomial("identity")), 3)))

# A row's covariates act on the move out of its wave, so those of the last wave do not count.
rows <- cbind(long(mixed, c("u", "k", "y"), 3), x = rep(mixed$x, each = 3), later = c(0, 1, 1))
rows$u <- factor(rows$u)
free <- best(depmix(list(u ~ 1, k ~ 1, y ~ 1), rows, nstates = 2, ntimes = rep(3, n), transition = ~ later * x,
                    prior = ~x, initdata = mixed, family = list(multinomial("identity"), poisson(), gaussian())))

jsonlite::write_json(list(
  version = as.character(packageVersion("depmixS4")),
  plain = c(measures(plain), list(transitions = moves(plain, 1))),
  by_wave = c(measures(free), list(transitions = rbind(moves(free, 1), moves(free, 2))))
), "reference/markov/depmix.json", auto_unbox = TRUE, digits = 8, pretty = TRUE)
