"""A judge as calibration saved it: its file, how it decides, and whether it may be used."""
