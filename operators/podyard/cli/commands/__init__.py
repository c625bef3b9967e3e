"""The subcommands. Each imports its implementation only when it runs, because every start imports all these modules."""
