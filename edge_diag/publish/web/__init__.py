"""The web console: static pages, a JSON API, server-sent events and Prometheus metrics."""
