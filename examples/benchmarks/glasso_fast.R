# Rscript glasso_fast.R FOLDER ORDER ALPHA THRESHOLD SECONDS: reads FOLDER/S, writes FOLDER/C and
# prints the median seconds of a call, repeated for about SECONDS.
arguments <- commandArgs(trailingOnly = TRUE)
p <- as.integer(arguments[2])
S <- matrix(readBin(file.path(arguments[1], "S"), "double", p * p), p)
weights <- as.numeric(arguments[3]) * (1 - diag(p))
package <- loadNamespace("glassoFast")
times <- c()
repeat {
  before <- Sys.time()
  fit <- package$glassoFast(S, weights, thr = as.numeric(arguments[4]))
  times <- c(times, as.numeric(Sys.time() - before, units = "secs"))
  if (sum(times) >= as.numeric(arguments[5])) break
}
writeBin(as.vector(fit$wi), file.path(arguments[1], "C"))
cat(median(times))
