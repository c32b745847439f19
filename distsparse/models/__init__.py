"""What users construct: estimators, paths, and their files."""
