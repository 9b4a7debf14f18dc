# Writes expected.json from lavaan and lme4. Run from this folder, after simulate.py.
library(lavaan)
library(lme4)
pupils <- read.csv("../../data/pupils.csv")
levels <- function(within, between) paste("level: 1", within, "level: 2", between, sep = "\n")
fw <- "fw =~ y1 + y2 + y3 + y4"
fb <- "fb =~ y1 + y2 + y3 + y4"
grouped <- function(a, b = a) paste("group: a", a, "group: b", b, sep = "\n")

cases <- list(
  cfa = list(levels(fw, fb)),
  cfa_mlr = list(levels(fw, fb), estimator = "MLR"),
  cfa_expected = list(levels(fw, fb), information = "expected"),
  std_lv = list(levels(fw, fb), std.lv = TRUE),
  covariates = list(levels(paste(fw, "; fw ~ x1 + x2 + x3"), paste(fb, "; fb ~ w1 + x3; z ~ fb + w2"))),
  # lavaan's sandwich depends on the origin of a level-1 covariate, so this one is centred.
  covariates_mlr = list(levels(paste(fw, "; fw ~ c1"), paste(fb, "; fb ~ w1")), estimator = "MLR"),
  random_covariates = list(levels("y1 ~ x3 + x2; y2 ~ y1", "y1 ~ x3 + w1; y2 ~ y1"), fixed.x = FALSE),
  within_outcome = list(levels("y1 ~ x1 + x2; y2 ~ y1", "y1 ~ w1; z ~ y1")),
  shared_factor = list(levels(
    "f =~ y1 + a*y2 + b*y3 + c*y4; f ~~ w*f",
    "f =~ y1 + a*y2 + b*y3 + c*y4; f ~~ v*f; icc := v / (v + w)"
  )),
  nonlinear = list(levels("y1 ~ a*y2; y3 ~ b*y1", "y1 ~ c*y2; y3 ~ d*y1; y3 ~ y2; a*b == c*d")),
  missing = list(levels("fw =~ m1 + m2 + y3 + y4; fw ~ x1", "fb =~ m1 + m2 + y3 + y4; mz ~ fb"), missing = "fiml"),
  missing_mlr = list(
    levels("fw =~ m1 + m2 + y3 + y4", "fb =~ m1 + m2 + y3 + y4"), missing = "fiml", estimator = "MLR"
  ),
  listwise = list(levels("m1 ~ m2 + x1", "m1 ~ m2; mz ~ m1"), missing = "listwise"),
  boundary = list(levels("y1 ~ x1 + x2; y2 ~ y1; x1 ~ x2", "y1 ~~ y2; x1 ~~ x1; x2 ~~ x2")),
  groups = list(grouped(levels(
    "fw =~ y1 + a*y2 + b*y3; fw ~ x1", "y1 ~~ y2 + y3; y2 ~~ y3"
  )), group = "sector"),
  equal_loadings = list(grouped(levels(fw, fb)), group = "sector", group.equal = "loadings"),
  slope = list(levels('y1 ~ rv("s")*x1 + x2', "y1 ~ w1; s ~ w1; y1 ~~ s")),
  slope_mlr = list(levels('y1 ~ rv("s")*x1 + x2', "y1 ~ w1; s ~ w1; y1 ~~ s"), estimator = "MLR"),
  slopes_of_a_factor = list(levels(paste(fw, '; fw ~ rv("s")*x1 + rv("t")*x2'), paste(fb, "; fb ~~ s; s ~ w1"))),
  slope_missing = list(
    levels('fw =~ m1 + m2 + y3; fw ~ rv("s")*x1', "fb =~ m1 + m2 + y3; fb ~~ s"), missing = "fiml"
  )
)

from_lavaan <- function(case) {
  fit <- do.call(sem, c(case[1], list(data = pupils, cluster = "school", bad.marker.crit = 0), case[-1]))
  has_slopes <- grepl("rv(", case[[1]], fixed = TRUE)
  table <- parameterEstimates(fit, standardized = !has_slopes)
  list(
    model = case[[1]], options = case[-1],
    estimates = table[intersect(c("lhs", "op", "rhs", "block", "est", "se", "std.all"), names(table))],
    measures = as.list(fitMeasures(fit))
  )
}
results <- lapply(cases, from_lavaan)

cfa <- sem(cases$cfa[[1]], pupils, cluster = "school")
scores <- list(
  icc = as.list(lavInspect(cfa, "icc")),
  within = lavPredict(cfa, level = 1)[1:20, "fw"],
  between = lavPredict(cfa, level = 2)[, "fb"]
)

# Each level's fit, with the other level saturated, and its baseline (Ryu and West, 2009)
free <- "y1 ~~ y2 + y3 + y4; y2 ~~ y3 + y4; y3 ~~ y4"
none <- "y1 ~~ y1; y2 ~~ y2; y3 ~~ y3; y4 ~~ y4"
chisq <- function(...) {
  fit <- sem(levels(...), pupils, cluster = "school", optim.fix.saturated = FALSE)
  unname(fitMeasures(fit, c("chisq", "df")))
}
by_level <- list(c(chisq(fw, free), chisq(none, free)), c(chisq(free, fb), chisq(free, none)))

from_lme4 <- function(formula, data) {
  fit <- lmer(formula, data, REML = FALSE, control = lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10)))
  effects <- ranef(fit, condVar = TRUE)[[1]]
  list(
    logl = c(logLik(fit)), fixed = unname(fixef(fit)), cov = unname(VarCorr(fit)[[1]][, , drop = FALSE]),
    residual = sigma(fit)^2, effects = unname(as.matrix(effects)),
    effects_sd = sqrt(t(apply(attr(effects, "postVar"), 3, diag)))
  )
}
mixed <- list(
  sleep = from_lme4(Reaction ~ Days + (Days | Subject), sleepstudy),
  pupils = from_lme4(m1 ~ x1 * w1 + x2 + x3 + (x1 + x2 | school), pupils)
)

versions <- lapply(c(lavaan = "lavaan", lme4 = "lme4"), function(x) as.character(packageVersion(x)))
jsonlite::write_json(
  list(versions = versions, lavaan = results, scores = scores, by_level = by_level, lme4 = mixed),
  "expected.json", auto_unbox = TRUE, digits = I(10), na = "null"
)
