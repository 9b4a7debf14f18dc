# How an R program reads a job, times it and answers, by the rule of timing.py.
paths <- commandArgs(trailingOnly = TRUE)
job <- jsonlite::fromJSON(paths[1])
data <- read.csv(job$csv)
set.seed(job$seed)

clock <- function() if (job$cpu) sum(proc.time()[1:2]) else as.numeric(Sys.time())

timed <- function(work, prepare = list) {
  times <- c()
  deadline <- clock() + job$budget
  while (!length(times) || (length(times) <= job$repeats && clock() < deadline)) {
    given <- prepare()
    start <- clock()
    result <- do.call(work, given)
    times <- c(times, clock() - start)
  }
  seconds <- median(if (length(times) > 1) times[-1] else times)
  list(result = result, timing = list(seconds = seconds, warm_runs = length(times) - 1))
}

# The indicators of each factor, from lines such as "f =~ a + b".
indicators <- function(model) {
  lines <- grep("=~", sub("#.*", "", strsplit(model, "\n")[[1]]), value = TRUE)
  words <- strsplit(gsub(" ", "", lines), "=~|\\+")
  setNames(lapply(words, `[`, -1), sapply(words, `[`, 1))
}

write_answer <- function(timing, ...) {
  jsonlite::write_json(c(timing, list(...)), paths[2], auto_unbox = TRUE, digits = NA, na = "null")
}
