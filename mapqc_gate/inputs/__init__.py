"""From what the caller gave to a validated mapping. Start at `prepare`, which runs these steps:

1. `sources` merges flags, manifest and policy into a `LocatedSource` for each side.
2. `reading` turns each into `RawCells`, with the help of `labels`, `samples`, `sheets` and `embedding`.
3. `validation`, `design` and `copies` find what is wrong with them, and `ambiguity` what can be read in two ways.
   `before` adds the embedding from before the mapping.
4. If nothing is, they become the `Cells` of a `MappedQuery`, and `provenance` records where they came from.

`drafting` and `packing` serve the commands `init` and `pack`.
"""
