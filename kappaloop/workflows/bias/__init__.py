"""Testing judges for bias without labels: `kappaloop compare` and `probe`."""
