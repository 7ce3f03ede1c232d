"""The state folder: the journal and the kept pictures."""
