"""Teaching in the browser: the data sets, and training in a process of its own."""
