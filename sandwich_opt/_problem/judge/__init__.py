"""The judge: multipliers, residuals and a status for any point, whoever found it."""
