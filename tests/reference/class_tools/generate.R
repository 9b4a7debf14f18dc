# Writes poLCA's fits of one to three classes. Run it from tests/, after generate.py.
library(poLCA)
set.seed(1)
data <- read.csv("data/three_classes.csv")
data[1:6] <- data[1:6] + 1
data$kind <- as.integer(factor(data$kind))
rows <- lapply(1:3, function(k) {
  fit <- poLCA(cbind(u1, u2, u3, u4, u5, u6, kind) ~ 1, data, k, nrep = 10, tol = 1e-12, maxiter = 1e4, verbose = FALSE)
  expected <- poLCA.table(u1 ~ kind, list(), fit)
  data.frame(classes = k, logl = fit$llik, npar = fit$npar, aic = fit$aic, bic = fit$bic, smallest = min(fit$P),
             g2 = fit$Gsq, x2 = fit$Chisq, pattern_df = fit$resid.df,
             pair_x2 = sum((table(data$u1, data$kind) - expected)^2 / expected),
             version = as.character(packageVersion("poLCA")))
})
write.csv(do.call(rbind, rows), "reference/class_tools/polca.csv", row.names = FALSE)
