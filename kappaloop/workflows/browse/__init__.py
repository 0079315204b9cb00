"""Reading the stored runs: `kappaloop runs` and `kappaloop show`. Only `views` knows of the terminal."""
