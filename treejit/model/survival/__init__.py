"""The statistics of censored times: the pooled hazard, Kaplan-Meier curves and concordance."""
