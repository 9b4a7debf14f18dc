# Runs lavaan on the cases of cases/*.toml and stores its results in lavaan/.
# It is started by generate.py, which hands over the cases as JSON and their data as CSV.
suppressMessages({
  library(lavaan)
  library(jsonlite)
})
arguments <- commandArgs(trailingOnly = TRUE)

# Tighter than lavaan's own stopping rule, so that differences are not the optimiser's.
control <- list(rel.tol = 1e-13, sing.tol = 1e-20, iter.max = 20000)

fit_case <- function(case) {
  options <- case$lavaan
  names(options) <- gsub("_", ".", names(options))
  fixed <- list(model = case$model, data = read.csv(case$path), bad.marker.crit = 0)
  fit <- try(suppressWarnings(do.call(case$kind, c(fixed, options, list(control = control)))), silent = TRUE)
  if (inherits(fit, "try-error") || !lavInspect(fit, "converged")) {
    fit <- suppressWarnings(do.call(case$kind, c(fixed, options)))
  }
  fit
}

results_of <- function(fit) {
  table <- parameterEstimates(fit, standardized = TRUE)
  standard <- standardizedSolution(fit)
  key <- function(rows) paste(rows$lhs, rows$op, rows$rhs, rows$group)
  table$std.se <- standard$se[match(key(table), key(standard))]
  columns <- intersect(c("lhs", "op", "rhs", "group", "est", "se", "std.lv", "std.all", "std.se"), names(table))
  measures <- as.list(unclass(suppressWarnings(fitMeasures(fit))))
  list(lavaan = as.character(packageVersion("lavaan")), estimates = as.list(table[columns]), measures = measures)
}

for (case in read_json(arguments[1], simplifyVector = TRUE, simplifyDataFrame = FALSE)) {
  results <- try(results_of(fit_case(case)))
  if (inherits(results, "try-error")) message("lavaan failed on ", case$name)
  else write_json(results, file.path(arguments[2], paste0(case$name, ".json")), auto_unbox = TRUE, digits = I(7), na = "null")
}
