"""What Podyard observes of tasks, and whom it tells."""
