"""What training and evaluation tell the user, on the terminal and on a page."""
