"""The report and the dashboard, each as one HTML page."""
