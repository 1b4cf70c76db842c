"""Ohm's law, which leaves the reactance out."""

# EVOLVE-BLOCK-START


def law(voltage, resistance, reactance):
    return voltage / resistance


# EVOLVE-BLOCK-END
