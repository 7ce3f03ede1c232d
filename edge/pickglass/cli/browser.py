"""Opening the dashboard for the person at the machine."""

import os
import threading
import webbrowser


def open_in_browser(url: str) -> None:
    """Does nothing without a screen, where a text browser would take over the terminal. Never waits."""
    if {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
