"""How a task gets from the scheduler into a process, and how its log gets back."""
