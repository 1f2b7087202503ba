"""Try mapping settings in turn, and keep the first mapping that the gate passes.

python choose_mapping.py
"""

from dataclasses import replace

import mapqc_gate
from mapqc_gate.simulate import COLUMNS, Scenario
from mapqc_gate.testing import assert_passes

STUDY = Scenario(reference_cells=6000, query_cells=3000, dimensions=10, cell_types=4, datasets=4, reference_samples=16)


def map_query(epochs):
    """Stands in for scArches or Symphony: longer training leaves less of a simulated batch effect."""
    return replace(STUDY, batch_effect=100 / epochs, before=True).build()


for epochs in (20, 200, 2000):
    mapped = map_query(epochs)
    result = mapqc_gate.check(mapped, **COLUMNS, embedding_before="X_before")
    print(f"{epochs} epochs: {result}")
    if result.verdict == "pass":
        break

result.save("mapqc-results")
assert_passes(result)  # stops here, with the reasons, if no setting passed
result.annotate(mapped)
mapped.write_h5ad("mapped.h5ad")
