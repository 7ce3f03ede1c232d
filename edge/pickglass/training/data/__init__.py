"""Reading DATA: class folders and label files, and a first look at their pictures."""
