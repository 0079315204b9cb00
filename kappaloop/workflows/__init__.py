"""One folder for each job that a user would name, with its logic and its output."""
