//! The HTTP server under rosterd's REST API, web pages and metrics.
