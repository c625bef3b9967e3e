"""Running an install for years: retention, backups, key rotation and diagnosis."""
