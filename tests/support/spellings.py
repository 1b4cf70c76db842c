"""Each rule of one goal, in several wordings, by section."""

SENTENCES = {
    "bar": [
        [
            "Holdout composite ≥ 0.95",
            "Holdout composite **>= 0.95**",
            "Bar: `95%` on holdout",
            "The holdout score must be at least ninety-five percent",
            "Holdout composite of .95 or higher <!-- was 0.9 -->",
            "Holdout composite ≥ ~~0.9~~ 0.950",
        ],
        [
            "No category < 0.9",
            "Every category at least 90%",
            "No single category below 0.90",
            "Worst category ≥ 0.9",
        ],
        ["Probe gap ≤ 0.02", "The probe gap is at most 2%", "Probe gap <= 2e-2"],
        [
            "Holdout: 6 calls per 48 hours",
            "The holdout may be scored six times every two days",
            "Held-out budget: max 6 calls/48h",
        ],
    ],
    "stop": [
        [
            "No improvement in 5 cycles",
            "**Saturation**: gain ≈ 0 across five consecutive cycles",
            "Five iterations in a row bring no improvement",
            "5 rounds without progress",
        ],
        ["The probe gap grows across 3 cycles", "The gap *widens* for three consecutive cycles"],
    ],
    "entropy": [
        [
            "Every fourth cycle goes to the weakest category",
            "Exploration quota: every 4th cycle",
            "Every 4 cycles, try something different",
        ]
    ],
    "budget": [
        ["8 hours in total", "Wall-clock budget: eight hours", "At most 480 minutes in total"],
        ["Ceiling: $20", "At most $20.00 on API calls", "Twenty dollars"],
    ],
}
