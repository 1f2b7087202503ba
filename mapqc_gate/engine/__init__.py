"""The paper's MapQC score, from arrays and integer codes. Start at `scorer`.

`centers` draws the cells to score around, `search` ranks the cells near each, `neighborhoods` says how many of those
make a neighborhood, and `zscores` compares the samples in it.
"""
