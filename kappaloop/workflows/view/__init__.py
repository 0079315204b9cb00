"""The project as a site on loopback: `kappaloop view`."""
