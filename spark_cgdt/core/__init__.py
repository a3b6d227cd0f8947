"""The learning engine. It knows neither Spark nor files."""
