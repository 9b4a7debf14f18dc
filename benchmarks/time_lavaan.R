# Times one job in lavaan, by the rule of timing.py: time_lavaan.R JOB.json ANSWER.json.
suppressMessages(library(lavaan))
paths <- commandArgs(trailingOnly = TRUE)
job <- jsonlite::fromJSON(paths[1])
data <- read.csv(job$csv)

settings <- modifyList(as.list(job$options), c(job$lavaan, list(bad_marker_crit = 0)))
names(settings) <- gsub("_", ".", names(settings))
work <- function() {
  fit <- do.call(job$kind, c(list(model = job$model, data = quote(data)), settings))
  list(table = parameterEstimates(fit, standardized = TRUE), measures = fitMeasures(fit))
}

times <- c()
while (!length(times) || (length(times) <= job$repeats && sum(times) + tail(times, 1) <= job$budget)) {
  start <- Sys.time()
  result <- work()
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}

table <- as.data.frame(result$table)
if (is.null(table$group)) table$group <- 1
measures <- as.list(unclass(result$measures))
names(measures) <- gsub(".", "_", names(measures), fixed = TRUE)
answer <- list(
  seconds = median(if (length(times) > 1) times[-1] else times),
  warm_runs = length(times) - 1,
  measures = measures,
  estimates = table[c("lhs", "op", "rhs", "group", "est", "se")]
)
jsonlite::write_json(answer, paths[2], auto_unbox = TRUE, digits = NA, na = "null")
