# References for the tools that follow a fit, from lavaan, semTools and lme4. From the project's root:
#   python -c "import json, tomllib; print(json.dumps(tomllib.load(open('tests/reference/tools/cases.toml', 'rb'))))" |
#     Rscript tests/reference/tools/generate.R
suppressMessages({
  library(lavaan)
  library(semTools)
  library(jsonlite)
})
HS3 <- "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"
ADDED <- "visual =~ x9; x7 ~~ x8; textual =~ x3"
ROWS <- c(1:6, 70:75)

fit_case <- function(case, model = case$model) {
  options <- case$options
  if (length(options)) names(options) <- gsub("_", ".", names(options))
  do.call(case$kind, c(list(model = model, data = case$frame, bad.marker.crit = 0), options))
}
by_group <- function(fit, result) if (lavInspect(fit, "ngroups") > 1) unname(result) else list(result)
scores <- function(fit, method) {
  all <- lavPredict(fit, method = method, assemble = TRUE)
  as.list(as.data.frame(all)[ROWS, lavNames(fit, "lv")])
}
score_test <- function(test) {
  scaled <- "score.scaled" %in% test$test$test
  list(joint = test$test$X2[1], df = test$test$df[1], scale = if (scaled) test$test$X2[1] / test$test$X2[2],
       each = if (scaled) test$uni$X2.scaled else test$uni$X2)
}
residuals_of <- function(fit, type) {
  lapply(by_group(fit, resid(fit, type = type)), function(group) {
    names(group) <- sub("^res.", "", names(group))
    list(names = rownames(group$cov), cov = unclass(group$cov), mean = unname(unclass(if (is.null(group$slopes)) group$mean else group$int)),
         thresholds = as.list(unclass(group$th)), slopes = unclass(group$slopes))
  })
}

checks <- list(
  regression = function(fit, case) {
    errors <- attr(lavPredict(fit, se = "standard"), "se")[[1]]
    list(scores = scores(fit, "regression"), first_se = as.list(errors[1, lavNames(fit, "lv")]))
  },
  bartlett = function(fit, case) {
    errors <- attr(lavPredict(fit, method = "Bartlett", se = "standard"), "se")[[1]]
    list(scores = scores(fit, "Bartlett"), first_se = as.list(errors[1, lavNames(fit, "lv")]))
  },
  predict = function(fit, case) {
    given <- c("x1", "x2", "x3", "ageyr", "sex")
    as.list(as.data.frame(lavPredictY(fit, ynames = c("x9", "x4"), xnames = given))[ROWS, ])
  },
  indices = function(fit, case) {
    table <- modindices(fit)
    as.list(table[intersect(c("lhs", "op", "rhs", "group", "mi", "epc", "sepc.lv", "sepc.all"), names(table))])
  },
  release = function(fit, case) {
    if (grepl("c*e == 1.5", case$model, fixed = TRUE)) {
      # lavaan's single tests change when this is replaced by its tangent at the estimates, though they should not.
      at <- coef(fit)
      tangent <- sprintf("%.10f*c + %.10f*e == 3", at[["e"]], at[["c"]])
      fit <- fit_case(case, sub("c*e == 1.5", tangent, case$model, fixed = TRUE))
    }
    result <- score_test(lavTestScore(fit))
    case$options[c("group_equal", "parameterization")] <- NULL
    gained <- if (lavInspect(fit, "ngroups") > 1) fitMeasures(fit, "df") - fitMeasures(fit_case(case), "df") else result$df
    c(result, gained = unname(unclass(gained)))
  },
  add = function(fit, case) score_test(lavTestScore(fit, add = ADDED)),
  wald = function(fit, case) lavTestWald(fit, case$wald)[c("stat", "df")],
  residuals = function(fit, case) sapply(c("standardized", "normalized"), residuals_of, fit = fit, simplify = FALSE),
  reliability = function(fit, case) {
    lapply(by_group(fit, reliability(fit)), function(table) apply(table, 1, as.list, simplify = FALSE))
  },
  higher_order = function(fit, case) as.list(reliabilityL2(fit, "g")),
  htmt = function(fit, case) {
    ratios <- function(two) unclass(htmt(case$model, sample.cov = lavInspect(fit, "sampstat")$cov, htmt2 = two))
    list(arithmetic = ratios(FALSE), geometric = ratios(TRUE))
  },
  effects = function(fit, case) {
    defined <- paste0("effect", seq_along(case$effects), " := ", unlist(case$effects), collapse = "\n")
    fit <- fit_case(case, paste(case$model, defined, sep = "\n"))
    raw <- subset(parameterEstimates(fit), op == ":=")
    standard <- subset(standardizedSolution(fit), op == ":=")
    list(est = raw$est, se = raw$se, std = standard$est.std, std_se = standard$se)
  }
)

results <- lapply(fromJSON(readLines(file("stdin")), simplifyDataFrame = FALSE), function(case) {
  case <- modifyList(list(model = HS3, data = "holzinger1939", kind = "sem"), case)
  case$frame <- read.csv(Filter(file.exists, file.path(c("tests/data", "semkit/datasets"), paste0(case$data, ".csv"))))
  fit <- fit_case(case)
  sapply(case$checks, function(check) suppressWarnings(checks[[check]](fit, case)), simplify = FALSE)
})
# Individually varying times: lme4's conditional modes and their standard deviations
mixed <- lme4::lmer(score ~ age + (age | id), read.csv("tests/data/visits.csv"), REML = FALSE,
                    control = lme4::lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10)))
spread <- sqrt(t(apply(attr(lme4::ranef(mixed, condVar = TRUE)$id, "postVar"), 3, diag)))
results$varying <- unname(cbind(as.matrix(coef(mixed)$id), spread)[1:12, ])
results$versions <- sapply(c("lavaan", "semTools", "lme4"), function(name) as.character(packageVersion(name)), simplify = FALSE)
write_json(results, "tests/reference/tools/expected.json", auto_unbox = TRUE, digits = I(6), na = "null", null = "null")
