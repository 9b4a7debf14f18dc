# Writes mirt.json. Run from the project's root: Rscript tests/reference/item_response/generate.R
#
# Data, from R's mirt: lsat7 (Bock and Lieberman, 1970) and science (Reif and Melich, 1992).
# From R's psych: bfi (Revelle, Wilt and Rosenthal, 2010). exam_patterns and testlets are simulated.
suppressMessages({library(mirt); library(jsonlite)})
read <- function(name) read.csv(file.path("tests/data", paste0(name, ".csv")))
lsat <- read("lsat7"); science <- read("science"); testlets <- read("testlets")
exam <- read("exam_patterns"); exam <- exam[rep(seq_len(nrow(exam)), exam$count), 1:10]
bfi <- read.csv("semkit/datasets/bfi.csv")
N <- paste0("N", 1:5); C <- paste0("C", 1:3)
whole <- bfi[complete.cases(bfi[N]), ]
both <- bfi[complete.cases(bfi[c(N, C)]), c(N, C)][1:1000, ]
cut <- as.data.frame(1 * (whole[N] > 3))
tight <- list(NCYCLES = 20000)
fitted <- function(data, model, type, ...)
  mirt(data, model, type, TOL = 1e-6, technical = tight, verbose = FALSE, ...)
frame <- function(x) as.list(as.data.frame(unclass(x)))
basics <- function(fit) list(logl = extract.mirt(fit, "logLik"), npar = extract.mirt(fit, "nest"),
                             items = frame(coef(fit, simplify = TRUE)$items))
classical <- function(fit) {
  each <- head(coef(fit, IRTpars = TRUE, printSE = TRUE), -1)
  list(est = frame(t(sapply(each, function(x) x[1, ]))), se = frame(t(sapply(each, function(x) x[2, ]))))
}
at <- matrix(c(-2, -0.5, 0, 1.5))
one <- function(data, type, kinds, ...) {
  fit <- fitted(data, 1, type, SE = TRUE, ...)
  pairs <- function(kind) unclass(residuals(fit, type = kind, verbose = FALSE))
  ld <- pairs("LD"); q3 <- pairs("Q3")
  c(basics(fit), list(
    classical = classical(fit),
    m2 = sapply(kinds, function(kind) frame(M2(fit, type = kind)), simplify = FALSE),
    item_fit = frame(itemfit(fit, c("S_X2", "infit"))[-1]),
    unmerged = frame(itemfit(fit, mincell = 0)[-1]),
    x2 = ld[lower.tri(ld)], v = t(ld)[lower.tri(ld)], q3 = q3[lower.tri(q3)],
    information = testinfo(fit, at, individual = TRUE),
    probabilities = unname(probtrace(extract.item(fit, 2), at)),
    reliability = marginal_rxx(fit)))
}
out <- list(version = as.character(packageVersion("mirt")))
out$`2PL` <- one(lsat, "2PL", "M2")
out$Rasch <- one(lsat, "Rasch", "M2")
out$`3PL` <- one(exam, "3PL", "M2")
out$graded <- one(science, "graded", "C2")
out$partial_credit <- one(science, "gpcm", "C2")
out$nominal <- one(science, "nominal", character())
out$neuroticism <- one(cut, "2PL", "M2")
out$ratings <- one(whole[N], "graded", "C2")
out$long <- one(testlets, "graded", c("M2*", "C2"))
out$gaps <- basics(fitted(bfi[N], 1, "graded"))

grouped <- function(data, equal) multipleGroup(data, 1, factor(whole$gender), TOL = 1e-6, technical = tight,
  invariance = c(equal, "free_means", "free_var"), verbose = FALSE)
equal <- grouped(cut, N)
out$groups <- list(logl = extract.mirt(equal, "logLik"), m2 = list(M2 = frame(M2(equal))),
                   item_fit = lapply(itemfit(equal), function(x) frame(x[-1])))
# The difference in an item's expected score, over the second group's trait
gap <- function(fit, item) {
  trait <- coef(fit, simplify = TRUE)[[2]]; z <- seq(-7, 7, 0.005); w <- dnorm(z) / sum(dnorm(z))
  score <- function(g) expected.item(extract.item(fit, item, group = g), matrix(c(trait$means) + sqrt(c(trait$cov)) * z))
  c(sum(w * (score(2) - score(1))), sum(w * abs(score(2) - score(1))))
}
ratio <- function(loose, tight) 2 * (extract.mirt(loose, "logLik") - extract.mirt(tight, "logLik"))
scan <- function(rows) {
  p <- pchisq(rows[1, ], 2, lower.tail = FALSE)
  list(chisq = rows[1, ], signed = rows[2, ], unsigned = rows[3, ], fdr = p.adjust(p, "BH"), holm = p.adjust(p, "holm"))
}
out$dif <- scan(sapply(1:5, function(j) { fit <- grouped(cut, N[-j]); c(ratio(fit, equal), gap(fit, j)) }))
anchored <- grouped(cut, N[2:3])
out$anchored <- scan(sapply(c(1, 4, 5), function(j) c(ratio(anchored, grouped(cut, N[c(2, 3, j)])), gap(anchored, j))))

# Odds and rate ratios, and likelihood ratios, from glm()
ratios <- function(fit) frame(exp(cbind(ratio = coef(fit), confint.default(fit)))[-1, ])
full <- glm(I(N1 > 3) ~ age + gender, binomial, whole)
out$logistic <- list(ratios = ratios(full), chisq = deviance(update(full, . ~ age)) - deviance(full))
out$poisson <- list(ratios = ratios(glm(N1 ~ age + gender, poisson, whole)))

two <- fitted(both, mirt.model("N = 1-5\nC = 6-8\nCOV = N*C"), "graded", quadpts = 31)
out$two <- c(basics(two), list(m2 = list(C2 = frame(M2(two, type = "C2", quadpts = 41)))))
write_json(out, "tests/reference/item_response/mirt.json", digits = 8, auto_unbox = TRUE, na = "null")
