# Prints poLCA's figures for the latent class example. Run it from tests/.
library(poLCA)
set.seed(1)
agrees <- as.data.frame(1 + (na.omit(read.csv("../semkit/datasets/bfi.csv")[paste0("N", 1:5)]) > 3))
for (k in 3:4) {
  fit <- poLCA(cbind(N1, N2, N3, N4, N5) ~ 1, agrees, k, nrep = 3, tol = 1e-8, maxiter = 5000, verbose = FALSE)
  cat(k, sprintf("%.3f", c(fit$llik, fit$bic, fit$Gsq)), "\n")
}
