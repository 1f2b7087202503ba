"""Seeded, simulated mappings with a known truth.

Lengths are in units of a cell's own noise, which has standard deviation 1 along each dimension.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

if TYPE_CHECKING:
    from anndata import AnnData

COLUMNS: dict[str, Any] = {
    "embedding": "X_emb",
    "role": "role",
    "query_label": "query",
    "sample": "sample",
    "dataset": "dataset",
    "condition": "condition",
    "control": ["healthy"],
    "cell_type": "cell_type",
}
"""The keywords that `mapqc_gate.check` needs for a simulated mapping."""

_EXTRA_DIMENSIONS = 5  # of `X_before`; they hold only noise, as the last components of a PCA do
_SHARED_NOISE = 0.8  # the correlation of a cell's noise before and after the mapping
_SHARED_BY_PAIR = 0.9  # the correlation of the shifts of one donor's two samples

# What is optional draws from a random stream of its own, so that it changes nothing else.
_BEFORE_STREAM, _DIRECTIONS_STREAM, _DONOR_STREAM = 101, 102, 103


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """What to simulate. The defaults give a good mapping that keeps a disease state in one cell type."""

    seed: int = 0
    reference_cells: int = 20_000
    query_cells: int = 8_000
    dimensions: int = 15
    cell_types: int = 8  # named `type 0` (most common) to `type N` (rarest)
    datasets: int = 6  # in the reference
    reference_samples: int = 30
    control_samples: int = 4
    case_samples: int = 4
    unevenness: float = 0.5  # spread of log sample size
    separation: float = 2.5  # spread of the cell types' centers along each dimension
    study_effect: float = 1.0  # how far a reference dataset lies from the truth
    donor_effect: float = 0.8  # the same for every sample, in the reference and the query
    batch_effect: float = 0.5  # the query's study effect; well above `study_effect`, it is under-integrated
    batch_types: tuple[int, ...] | None = None  # if given, other types keep half of `study_effect`
    case_effect: float = 6.0  # how far the disease moves a cell; at 0 the mapping is over-integrated
    case_type: int = 2
    case_fraction: float = 1.0  # of that type's cells, in an affected sample
    affected_samples: int | None = None  # case samples with the disease state; all by default
    scattered: bool = False  # put each query cell in a random cell type, whatever its label
    before: bool = False  # add `obsm["X_before"]`, the query's own embedding from before the mapping
    case_effect_before: float | None = None  # how far the disease moves a cell there; `case_effect` by default
    paired: bool = False  # the nth case sample comes from the donor of the nth control sample
    donor_directions: int | None = None  # how many directions donors differ in; all by default
    donor_sharing: float = 0.5  # the share of a donor's squared shift that is common to all cell types
    donor_oddness: float = 0.0  # spread of the log length of a donor's shift, which makes a few donors odd
    composition_variation: float = 0.3  # spread of a cell type's log abundance among samples
    noise_variation: float = 0.0  # spread of the log size of a cell type's noise among donors

    @classmethod
    def lifelike(cls, **settings: Any) -> Scenario:
        """A scenario whose donors differ as those of real scRNA-seq studies do. `settings` override any field."""
        # `python -m benchmarks.verdicts variation` prints these donors beside the real ones.
        fitted = cls(
            donor_effect=2.3,
            donor_directions=6,
            donor_sharing=0.38,
            donor_oddness=0.3,
            composition_variation=1.2,
            noise_variation=0.14,
        )
        return replace(fitted, **settings)

    @property
    def abundance(self) -> NDArray[np.float64]:
        """Each cell type's share of an average sample."""
        weights = 1 / np.arange(2, self.cell_types + 2)
        return np.asarray(weights / weights.sum())

    def build(self) -> AnnData:
        """The joint AnnData. `obs["diseased"]` marks the cells that carry the disease state."""
        from anndata import AnnData

        rng = np.random.default_rng(self.seed)
        samples = self._samples(rng)
        tissue = _Tissue(self, rng)
        ends = np.cumsum(samples["cells"].to_numpy())
        embedding = np.empty((ends[-1], self.dimensions), np.float32)
        noise = np.empty_like(embedding)
        types, diseased = np.empty(ends[-1], np.int16), np.zeros(ends[-1], bool)
        for end, sample in zip(ends, samples.to_dict("records"), strict=True):
            rows = slice(end - sample["cells"], end)
            states, noise[rows], types[rows] = tissue.draw(sample["cells"], sample["study"], sample["person"], rng)
            embedding[rows] = states + noise[rows]
            if sample["affected"]:
                diseased[rows] = (types[rows] == self.case_type) & (rng.random(sample["cells"]) < self.case_fraction)
        query = slice(ends[self.reference_samples - 1], None)
        obsm = {"X_emb": embedding}
        if self.before:
            obsm["X_before"] = np.zeros((len(embedding), self.dimensions + _EXTRA_DIMENSIONS), np.float32)
            obsm["X_before"][query] = tissue.unmapped(embedding[query] - noise[query], noise[query], diseased[query])
        embedding[diseased] += self.case_effect * tissue.disease
        if self.scattered:
            embedding[query] = rng.permutation(embedding[query])

        labels = samples[["role", "dataset", "sample", "donor", "condition"]].astype("category")
        obs = labels.loc[labels.index.repeat(samples["cells"])].assign(
            cell_type=pd.Categorical.from_codes(types, pd.Index([f"type {i}" for i in range(self.cell_types)])),
            diseased=diseased,
        )
        obs.index = pd.Index([f"cell{i}" for i in range(len(obs))])
        return AnnData(obs=obs, obsm=obsm)

    def _samples(self, rng: np.random.Generator) -> pd.DataFrame:
        def sizes(cells: int, count: int) -> NDArray[np.int64]:
            weights = rng.lognormal(0, self.unevenness, count)
            return rng.multinomial(cells, weights / weights.sum())

        in_query = self.control_samples + self.case_samples
        number = np.arange(self.reference_samples + in_query)
        is_query = number >= self.reference_samples
        case_number = number - self.reference_samples - self.control_samples
        affected = self.case_samples if self.affected_samples is None else self.affected_samples
        study = np.where(is_query, self.datasets, number % self.datasets)
        has_pair = self.paired & (case_number >= 0) & (case_number < self.control_samples)
        person = np.where(has_pair, number - self.control_samples, number)
        return pd.DataFrame(
            {
                "cells": [*sizes(self.reference_cells, self.reference_samples), *sizes(self.query_cells, in_query)],
                "study": study,
                "person": person,
                "affected": (case_number >= 0) & (case_number < affected),
                "role": np.where(is_query, "query", "reference"),
                "dataset": np.where(is_query, "new study", [f"study {i}" for i in study]),
                "sample": [f"sample {i}" for i in number],
                "donor": [f"donor {i}" for i in person],
                "condition": np.where(case_number >= 0, "disease", "healthy"),
            }
        )


class _Tissue:
    """The cell types of one scenario, and where each study sees them."""

    def __init__(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self.scenario = scenario
        self.shape = (scenario.cell_types, scenario.dimensions)
        self.centers = rng.normal(0, scenario.separation, self.shape)
        self.gradients = 3 * _unit(rng.normal(size=self.shape))
        self.disease = _unit(rng.normal(size=scenario.dimensions))
        batch = np.full(scenario.cell_types, scenario.batch_effect)
        if scenario.batch_types is not None:
            batch[~np.isin(np.arange(scenario.cell_types), scenario.batch_types)] = scenario.study_effect / 2
        self.studies = [scenario.study_effect * self._shift(rng) for _ in range(scenario.datasets)]
        self.studies.append(batch[:, None] * _unit(self._shift(rng)))
        self.donor_shifts: dict[int, NDArray[np.float64]] = {}
        self.donor_axes = None
        if scenario.donor_directions is not None:
            stream = np.random.default_rng([scenario.seed, _DIRECTIONS_STREAM])
            self.donor_axes, _ = np.linalg.qr(stream.normal(size=(scenario.dimensions, scenario.donor_directions)))

    def _shift(self, rng: np.random.Generator, sharing: float = 0.5) -> NDArray[np.float64]:
        """A shift of about unit length for each cell type, with a share of its square common to all types."""
        own = np.sqrt(2 * (1 - sharing)) * rng.normal(size=self.shape)
        common = np.sqrt(2 * sharing) * rng.normal(size=self.shape[1])
        return np.asarray((own + common) / np.sqrt(2 * self.shape[1]))

    def _donor_shift(self, donor: int, rng: np.random.Generator) -> NDArray[np.float64]:
        """A sample's shift, of about unit length. A donor's second sample lies near the first."""
        shift = self._shift(rng, self.scenario.donor_sharing)
        if self.donor_axes is not None:
            dimensions, directions = self.donor_axes.shape
            shift = shift @ self.donor_axes @ self.donor_axes.T * np.sqrt(dimensions / directions)
        if donor in self.donor_shifts:
            shift = _SHARED_BY_PAIR * self.donor_shifts[donor] + np.sqrt(1 - _SHARED_BY_PAIR**2) * shift
        self.donor_shifts[donor] = shift
        return shift

    def draw(self, cells: int, study: int, donor: int, rng: np.random.Generator) -> tuple[NDArray[Any], ...]:
        """One sample's cells: their true states, their noise and their cell types."""
        scenario = self.scenario
        traits = np.random.default_rng([scenario.seed, _DONOR_STREAM, donor])
        length = scenario.donor_effect * traits.lognormal(0, scenario.donor_oddness)
        noise_sizes = traits.lognormal(0, scenario.noise_variation, (scenario.cell_types, 1))

        mix = scenario.abundance * rng.lognormal(0, scenario.composition_variation, self.shape[0])
        types = rng.choice(len(mix), cells, p=mix / mix.sum())
        centers = self.centers + self.studies[study] + length * self._donor_shift(donor, rng)
        along = rng.uniform(-1, 1, (cells, 1)) * self.gradients[types]
        noise = noise_sizes[types] * rng.standard_normal((cells, self.shape[1]), np.float32)
        return centers[types] + along, noise, types

    def unmapped(self, states: NDArray[Any], noise: NDArray[Any], diseased: NDArray[np.bool_]) -> NDArray[np.float64]:
        """The query's cells as its own analysis saw them: in other axes, and with partly other noise."""
        scenario = self.scenario
        rng = np.random.default_rng([scenario.seed, _BEFORE_STREAM])
        effect = scenario.case_effect if scenario.case_effect_before is None else scenario.case_effect_before
        cells = states + _SHARED_NOISE * noise + np.sqrt(1 - _SHARED_NOISE**2) * rng.normal(size=noise.shape)
        cells[diseased] += effect * self.disease
        cells = np.hstack([cells, rng.normal(size=(len(cells), _EXTRA_DIMENSIONS))])
        rotation, _ = np.linalg.qr(rng.normal(size=(cells.shape[1], cells.shape[1])))
        return np.asarray((cells - cells.mean(axis=0)) @ rotation)


def _unit(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
