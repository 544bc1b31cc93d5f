# Writes a seeded simulated set, and what rms::validate makes of it. Run it in this folder: Rscript validate.R
suppressMessages(library(rms))
set.seed(2024)
rows <- 300
x <- matrix(round(rnorm(rows * 10), 2), rows, dimnames = list(NULL, paste0("x", 1:10)))
simulated <- data.frame(x, y = rbinom(rows, 1, plogis(-1.2 + x[, 1] - 0.6 * x[, 2] + 0.3 * x[, 3])))
write.csv(simulated, "simulated.csv", row.names = FALSE, quote = FALSE)

fit <- lrm(y ~ ., data = simulated, x = TRUE, y = TRUE)
corrected <- validate(fit, B = 10000)[, "index.corrected"]
answer <- c(
  auroc = corrected[["Dxy"]] / 2 + 0.5, calibration_slope = corrected[["Slope"]], brier = corrected[["B"]], coef(fit)
)
write.csv(data.frame(name = names(answer), value = signif(answer, 8)), "validate.csv", row.names = FALSE, quote = FALSE)
