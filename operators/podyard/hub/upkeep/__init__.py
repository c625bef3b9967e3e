"""The hub's part in retention, backups and `podyard doctor`."""
