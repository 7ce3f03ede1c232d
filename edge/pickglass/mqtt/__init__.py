"""Topics, payloads and the asking side of MQTT."""
