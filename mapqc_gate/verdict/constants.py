"""Every constant that can move a verdict, with its reason. The limits that a policy sets are in `models/policy.py`."""

# Neighborhoods

FIRST_ROUND = 300
"""Neighborhoods that are always drawn: several for each patch. Later rounds double the number."""
PATCHES = 64
"""k-means patches of the query. Neighborhoods and regions are spread over them, so a rare type gets its own."""
PAPER_K_MIN = 500
"""The paper's smallest neighborhood. It may grow to ten times its starting size, as in the paper."""
LARGEST_K = 200_000
"""Bounds the time that one neighborhood takes."""
VOTES = 3
"""A cell's state is the majority of its nearest neighborhoods, so that one narrow baseline cannot decide it."""
CLOSE_QUANTILE = 0.977
"""The share of a normal distribution below z = 2. Student's t there is the paper's cut-off for few donors."""
BASELINE_DONORS = 3
"""With two reference donors the cut-off is 17 standard deviations, so nothing could ever be distant."""

# Single cells beside the reference

LANDMARKS = 10_000
"""Cells of a side that stand for it where single cells are compared. It still holds ten of a type of 0.1%."""
NEIGHBORS = 10
OFF_THE_EDGE = 1.3
"""A cell's spacing ratio (see `survey.Landmarks`). About a tenth of well mapped real cells are above this."""
REMOTE = 2.0
"""About one in a hundred well mapped real cells has a spacing ratio above this."""

NEARLY_ALL = 0.9
"""Of a set of cells or a difference. A tumour still has normal cells, and a region that mixes some close ones."""

# Control test

CONTROL_CONFIDENCE = 0.95
"""One-sided, since only the lower end of the interval can reject."""
LEAST_DONOR_SPREAD = 0.3
"""Real donors' shares spread by about this times sqrt(share * (1 - share)). Two donors may agree better by chance."""
FEWEST_CONTROL_CELLS = 100
"""A share of fewer cells has a standard error near a quarter of the default limit."""
LEAST_JUDGED = 0.25
"""Of a donor's cells. Where few can be scored, those that are judged are mostly the stranded ones."""
CLEAR_OF_THE_LIMIT = 3
"""Standard errors of the draw. With fewer, a lucky first round can pass a mapping that is just over the limit."""
FINEST_ERROR = 0.01
"""No more neighborhoods are drawn once their noise moves the control share by less than this."""
UNINTEGRATED_RATIO = 3
"""Datasets of integrated atlases lie 1 to 3 times as far apart as a dataset's donors, and of raw ones 4 to 17 times."""
UNINTEGRATED_GAP = 0.25
"""The extra distance must also be this part of that between cells: where donors are alike, any ratio can occur."""

# Case test

REGION_SHARES = (1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 64, 1 / 128)
"""Regions hold these shares of the query. Each is half of the last, so one holds most of a type and little else."""
QUORUM = 0.75
"""A region grows until this share of each condition's donors has `min_cells` in it."""
CASE_CONFIDENCE = 0.99
DONOR_DIRECTIONS = 4
"""Real donors differ along few directions, which sets the degrees of freedom of the F distribution.

These two values and the least separation set how often a random deal of real donors claims a disease.
"""
LOCATING_CONFIDENCE = 0.95
"""Once a disease is claimed, the usual level is enough to say which cell types show it."""
LEAST_SEPARATION = 0.6
"""A shift of 1.2 standard deviations of the cells. A change in the abundance of types can mimic less."""
PLAIN_SEPARATION = 0.85
"""A shift of two standard deviations, as in the paper's lung data. Data that would miss it cannot show an erasure."""
LEAST_SHRINKAGE = 0.05
"""Towards equal spread on all axes, so that an axis which the embedding hardly uses cannot decide."""
APART = 4
"""Standard deviations at which two sets of cells hardly overlap."""
SURE_DONORS = 3
"""With fewer donors in a condition, a difference that was not significant may still have been the disease."""

# Structure

CLUSTERS_APART = 5
"""In standard deviations. Few of the clusters that k-means cuts one cloud of noise into lie this far apart."""
CLUSTERS = 24
"""More than a tissue has main cell types, so that each gets its own."""
MERGED = 0.5
"""A kept share of structure. Two types of one size that are laid onto each other keep less."""
MAIN_TYPES = 0.1
"""Merged or misplaced cell types fail a mapping when they hold this share of its cells. Smaller ones are set aside."""
COLLAPSED = 0.5
"""Of the reference's local spread. Real mappings by projection, Harmony, Symphony and scArches keep 0.75 or more."""
RESCALED = 1.3
"""A spread that is this many times too large or too small is named in the advice."""

# Covariates

MATCHED_DONORS = 6
"""With fewer, the cut-off for a distant sample is over 3 standard deviations, so matching would only be lenient."""
MATCHING_GAP = 0.02
"""The share of the query that may lose its baseline by matching. Those cells could look distant for no fault."""

# Work. These bound time and memory, and move a figure only as any sample of the cells does.

MOST_CELLS = 30_000
MOST_DONORS = 20
MOST_DIMENSIONS = 50
STRUCTURE_SAMPLES = 12
STRUCTURE_CELLS = 600

WORTH_A_WORD = 0.05
"""The share of control cells from which stranded or crowded ones get a finding. It moves no verdict."""
