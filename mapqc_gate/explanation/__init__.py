"""The genes behind distant cells, and second opinions. `mapqc_gate.explaining` adds both to a verdict.

Not named `explain`, since importing a package of that name would hide the function `mapqc_gate.explain`.
"""
