"""The ratio of two timings that took turns."""

import statistics


def print_ratio(title, rounds):
    """Each round has the seconds of the small case and of the large one."""
    small, large = (statistics.median(each) for each in zip(*rounds, strict=True))
    ratios = sorted(late / early for early, late in rounds)
    spread = f"rounds {ratios[0]:.2f} to {ratios[-1]:.2f}"
    print(f"{title}: {small:.2f} s to {large:.2f} s, {large / small:.2f} times ({spread})", flush=True)
