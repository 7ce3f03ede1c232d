"""The service: loop, journal, link to the broker, requests, updates and health."""
