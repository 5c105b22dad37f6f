"""HTTP requests: the REST source, and what it shares with `infer`."""
