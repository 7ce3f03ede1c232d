"""The compiled modules of ext/, and their typed stubs."""
