"""Files: pictures, NPZ containers, spreadsheets and data folders."""
