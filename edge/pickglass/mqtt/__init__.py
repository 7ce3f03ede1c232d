"""MQTT topics and payloads, and the client that sends requests to stations."""
