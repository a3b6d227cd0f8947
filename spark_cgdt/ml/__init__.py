"""The pyspark.ml estimator, model and evaluator."""
