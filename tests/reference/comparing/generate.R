# Writes expected.json (each case with its results) and imputations.csv. Run it from this folder.
# It needs lavaan, mitml, mice and jsonlite.
suppressMessages({
  library(lavaan)
  library(mitml)
  library(jsonlite)
})

load <- function(name) {
  if (name == "bfi_binary") return(transform(load("bfi"), N1 = +(N1 > 4), N2 = +(N2 > 2), N3 = +(N3 > 4), N4 = +(N4 > 2), N5 = +(N5 > 3)))
  paths <- file.path(c("../../data", "../../../semkit/datasets"), paste0(name, ".csv"))
  read.csv(paths[file.exists(paths)][1])
}
fit <- function(spec, data) {
  names(spec) <- gsub("_", ".", names(spec))
  fitted <- suppressWarnings(do.call("sem", c(spec, list(data = data, bad.marker.crit = 0))))
  if (!lavInspect(fitted, "converged")) stop("No convergence: ", toString(spec))
  fitted
}

HS3 <- "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"
CROSS <- paste(HS3, "; visual =~ x9")
FOUR <- gsub("x([1-9])", "o\\1", HS3)
NEU <- "N =~ N1 + N2 + N3 + N4 + N5"

# Difference tests. Models come in order of rising df.
models <- function(...) lapply(c(...), function(text) list(model = text))
steps <- function(model, ...) {
  words <- c(...)
  c(list(list(model = model)), lapply(seq_along(words), function(i) list(model = model, group_equal = words[1:i])))
}
case <- function(fits, ..., data = "holzinger1939", method = NULL, type = "Chisq", rows = NULL) {
  list(fits = lapply(fits, c, list(...)), data = data, method = method, type = type, rows = rows)
}
two <- models(CROSS, HS3)
continuous <- steps(HS3, "loadings", "intercepts", "residuals")
ordinal <- steps(FOUR, "thresholds", "loadings", "intercepts")
paths <- "x1 ~ a*x4 + b*x5; x2 ~ c*x1 + d*x4"
scaled <- paste(c(NEU, sprintf("N%d ~*~ c(1, NA)*N%d", 1:5, 1:5)), collapse = "; ")
binary <- list(list(model = NEU), list(model = scaled, group_equal = c("thresholds", "loadings", "intercepts")))
comparisons <- c(
  sapply(c("ML", "MLR", "MLM", "MLMV", "GLS", "WLS", "ULSMV"), function(e) case(two, estimator = e), simplify = FALSE),
  list(
    # By default lavaan subtracts the raw sums of squares of ULS, which are not chi-square.
    ULS = case(two, estimator = "ULS", type = "browne.residual.nt"),
    wishart = case(two, likelihood = "wishart"),
    mlm_2010 = case(two, estimator = "MLM", method = "satorra.bentler.2010"),
    mlr_2010 = case(continuous[1:2], group = "school", estimator = "MLR", method = "satorra.bentler.2010"),
    mlr_2010_expected = case(two, estimator = "MLR", information = "expected", method = "satorra.bentler.2010"),
    negative_scale = case(models(paste(HS3, "; x7 ~~ x8"), HS3), estimator = "MLR", information = "expected", rows = 110,
                          method = "satorra.bentler.2010"),
    mlm_2000 = case(two, estimator = "MLM", method = "satorra.2000"),
    mlr_standard = case(two, estimator = "MLR", method = "standard"),
    correlation_of_one = case(models("f =~ x1 + x2 + x3; g =~ x4 + x5 + x6", "f =~ x6 + x5 + x4 + x3 + x2 + x1"), estimator = "MLM"),
    saturated = case(models("x1 ~ x4 + x5; x2 ~ x1 + x4 + x5", "x1 ~ x4 + x5; x2 ~ x1"), estimator = "MLR"),
    constraints = case(models(paths, paste(paths, "; a == d; b == 0")), estimator = "MLMV"),
    groups_ml = case(continuous, group = "school"),
    groups_mlmv = case(continuous, group = "school", estimator = "MLMV"),
    groups_fiml = case(continuous, group = "school", estimator = "MLR", missing = "ml.x", data = "holzinger1939_missing"),
    ordinal = case(two <- models(paste(FOUR, "; visual =~ o9"), FOUR), ordered = TRUE, data = "holzinger1939_ordinal"),
    ordinal_wlsm = case(two, ordered = TRUE, estimator = "WLSM", data = "holzinger1939_ordinal"),
    ordinal_covariates = case(models("f =~ o4 + o5 + o6; f ~ x1 + x7; o4 ~ x1", "f =~ o4 + o5 + o6; f ~ x1 + 0*x7"),
                              ordered = c("o4", "o5", "o6"), data = "holzinger1939_ordinal"),
    ordinal_delta = case(ordinal, group = "school", ordered = TRUE, data = "holzinger1939_ordinal"),
    ordinal_theta = case(steps(NEU, "thresholds", "loadings", "intercepts", "residuals"), group = "gender", ordered = TRUE,
                         parameterization = "theta", missing = "listwise", data = "bfi"),
    binary = case(binary, group = "gender", ordered = TRUE, missing = "listwise", data = "bfi_binary")
  )
)
comparisons <- lapply(comparisons, function(case) {
  fits <- lapply(case$fits, fit, head(load(case$data), if (is.null(case$rows)) Inf else case$rows))
  method <- if (is.null(case$method)) "default" else case$method
  table <- suppressWarnings(do.call(lavTestLRT, c(fits, list(method = method, type = case$type, model_names = seq_along(fits)))))
  columns <- c(df = "Df", chisq = "Chisq", chisq_diff = "Chisq diff", df_diff = "Df diff", pvalue = "Pr(>Chisq)", aic = "AIC", bic = "BIC")
  c(case, list(table = Filter(Negate(is.null), lapply(columns, function(name) table[[name]]))))
})

# Score tests, for releasing one parameter's equality in all groups at once
scalar <- list(list(model = HS3, group_equal = c("loadings", "intercepts")))
scores <- list(
  ml = case(scalar, group = "school"),
  mlm = case(scalar, group = "school", estimator = "MLM"),
  mlr = case(scalar, group = "school", estimator = "MLR"),
  uls = case(scalar, group = "school", estimator = "ULS"),
  wishart = case(scalar, group = "school", likelihood = "wishart"),
  fiml = case(scalar, group = "school", missing = "ml.x", data = "holzinger1939_missing"),
  five_groups = case(list(list(model = NEU, group_equal = "loadings")), group = "education", estimator = "MLM", missing = "listwise", data = "bfi"),
  thresholds = case(ordinal[2], group = "school", ordered = TRUE, data = "holzinger1939_ordinal"),
  ordinal_loadings = case(ordinal[3], group = "school", ordered = TRUE, data = "holzinger1939_ordinal")
)
scores <- lapply(scores, function(case) {
  data <- load(case$data)
  fitted <- fit(case$fits[[1]], data[!is.na(data[[case$fits[[1]]$group]]), ])
  table <- parTable(fitted)
  tied <- table[match(table$lhs[table$op == "=="], table$plabel), ]
  names <- ifelse(tied$op == "~1", paste(tied$lhs, "~ 1"), paste(tied$lhs, tied$op, tied$rhs))
  op <- c(loadings = "=~", intercepts = "~1", thresholds = "|")[tail(case$fits[[1]]$group_equal, 1)]
  tests <- sapply(unique(names[tied$op == op]), function(name) {
    test <- suppressWarnings(lavTestScore(fitted, release = which(names == name)))$test
    test$X2[if ("score.scaled" %in% test$test) test$test == "score.scaled" else 1]
  }, simplify = FALSE)
  c(case, list(tests = tests))
})

# Pooling
incomplete <- load("holzinger1939_missing")[c("school", paste0("x", 1:6))]
imputed <- mice::mice(transform(incomplete, school = factor(school)), m = 4, seed = 1, printFlag = FALSE)
long <- mice::complete(imputed, "long")
write.csv(data.frame(imputation = long$.imp, school = long$school, round(long[paste0("x", 1:6)], 2)),
          "imputations.csv", row.names = FALSE, quote = FALSE)
sets <- split(read.csv("imputations.csv"), ~imputation)
MEDIATION <- "visual =~ x1 + x2 + x3; textual =~ x4 + x5; textual ~ a*visual; x6 ~ b*textual; ab := a*b"
pairs <- combn(6, 2)
INDEPENDENT <- paste(sprintf("x%d ~~ x%d", 1:6, 1:6), collapse = "; ")
SATURATED <- paste(sprintf("x%d ~~ x%d", pairs[1, ], pairs[2, ]), collapse = "; ")
rubin <- function(tables, column, ...) {
  varies <- tables[[1]]$se > 1e-8
  pooled <- testEstimates(qhat = sapply(tables, function(t) t[[column]][varies]), uhat = sapply(tables, function(t) t$se[varies]^2), ...)
  values <- setNames(as.data.frame(pooled$estimates), c("est", "se", "t", "df", "pvalue", "riv", "fmi"))
  limits <- confint(pooled)
  c(as.list(tables[[1]][varies, intersect(c("lhs", "op", "rhs", "group"), names(tables[[1]]))]), values,
    list(ci_lower = unname(limits[, 1]), ci_upper = unname(limits[, 2])))
}
f_test <- function(result) setNames(as.list(result[1:5]), c("f", "df", "df_denominator", "pvalue", "riv"))
pooled <- list(
  ml = list(model = MEDIATION),
  groups = list(model = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6", group = "school", group_equal = "loadings"),
  mlr = list(model = "f =~ x1 + x2 + x3 + x4 + x5 + x6", estimator = "MLR")
)
pooled <- lapply(pooled, function(spec) {
  each <- function(spec) lapply(sets, fit, spec = spec)
  fits <- each(spec)
  robust <- !is.null(spec$estimator)
  statistics <- sapply(fits, fitMeasures, if (robust) "chisq.scaled" else "chisq")
  d2 <- mitml:::.D2(statistics, unname(fitMeasures(fits[[1]], "df")))
  result <- list(
    spec = spec,
    estimates = rubin(lapply(fits, parameterEstimates), "est"),
    barnard_rubin = rubin(lapply(fits, parameterEstimates), "est", df.com = 50),
    standardized = rubin(lapply(fits, standardizedSolution), "est.std"),
    D2 = f_test(with(d2, c(F, k, v, pf(F, k, v, lower.tail = FALSE), r)))
  )
  if (!robust) {
    other <- function(model) each(c(list(model = model), spec[names(spec) == "group"]))
    d4 <- function(null) f_test(testModels(other(SATURATED), null, method = "D4", ariv = "positive", data = as.mitml.list(sets))$test)
    result$D4 <- d4(fits)
    result$baseline_D4 <- d4(other(INDEPENDENT))
  }
  result
})

versions <- sapply(c("lavaan", "mitml", "mice"), function(name) as.character(packageVersion(name)), simplify = FALSE)
write_json(list(versions = versions, comparisons = comparisons, scores = scores, pooled = pooled), "expected.json",
           auto_unbox = TRUE, digits = I(7), na = "null", null = "null")
