"""The dashboard: an MQTT client that records every station's results, and serves pages to watch and review them."""
