"""The client side of the hub: authenticated requests and the upload of task logs."""
