"""A broker, a station and the dashboard on one machine: what `pickglass start` runs."""
