"""An MQTT client with a web page."""
