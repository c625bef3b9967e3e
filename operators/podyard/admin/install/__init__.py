"""The programs of the setup Job, and of the control plane's init containers and probes."""
