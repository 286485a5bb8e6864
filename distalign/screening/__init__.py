"""Which frames may be stacked: artefacts, bulk motion and changing contrast."""
