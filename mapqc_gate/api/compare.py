"""Several embeddings of one query, judged and ranked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

import pandas as pd

from mapqc_gate.api.batch import Destination, Job, by_embedding
from mapqc_gate.api.check import judge, require_threads
from mapqc_gate.engine.arrays import one_blas_thread
from mapqc_gate.flags import Flags, Location
from mapqc_gate.inputs.prepare import Data, ReferenceCache, checked_name, prepare, submission_name
from mapqc_gate.inputs.reader import Reader
from mapqc_gate.inputs.sources import GivenPolicy
from mapqc_gate.models.result import Branding
from mapqc_gate.report import ranking, storage, text
from mapqc_gate.report.drawing import environment
from mapqc_gate.results.result import Result, protect_inputs
from mapqc_gate.verdict.survey import Progress


@dataclass(frozen=True, repr=False)
class Ranking:
    """True if any embedding passed."""

    results: Mapping[str, Result]
    """By embedding, in the order given."""
    _jobs: tuple[Job, ...] = field(compare=False)
    _inputs: tuple[Path, ...] = field(compare=False)

    @property
    def places(self) -> list[ranking.Place]:
        return ranking.rank(self._candidates)

    @property
    def _candidates(self) -> list[ranking.Candidate]:
        return [ranking.Candidate(key, result, Path()) for key, result in self.results.items()]

    @property
    def best(self) -> str | None:
        """The embedding that ranks first of those that passed; None if none did."""
        place = ranking.best(self.places)
        return place.name if place else None

    @property
    def table(self) -> pd.DataFrame:
        """A row an embedding, best first. Shares run from 0 to 1."""
        table = pd.DataFrame([ranking.row(place) for place in self.places]).set_index("name").rename_axis("embedding")
        shares = table.columns.difference(["rank", "verdict", "summary"])
        return table.astype({"rank": "Int64", **dict.fromkeys(shares, "float64")})

    def save(self, folder: Location, pdf: bool = False, *, overwrite: bool = False) -> None:
        """Write a result folder for each embedding, and `index.html` beside them. Raises as `Result.save` does."""
        destination = Destination(storage.folder_apart(folder, self._inputs), pdf=pdf, overwrite=overwrite)
        saved = list(zip(self._jobs, self.results.values(), strict=True))
        with destination.claimed(self._jobs, self._inputs):
            problems = [destination.save(job, result) for job, result in saved]
            problems.append(destination.save_index(self._jobs, {job.key: result for job, result in saved}))
        if problem := next(filter(None, problems), None):
            raise problem

    def __bool__(self) -> bool:
        return self.best is not None

    def _repr_html_(self) -> str:
        context = ranking.context(self._candidates, Branding())
        return environment().get_template("ranking-notebook.html").render(context)

    def __repr__(self) -> str:
        return f"<Ranking: {text.plain(ranking.conclusion(self.places))}>"


@one_blas_thread()
def compare(
    data: Data,
    embeddings: Iterable[str],
    *,
    reference: Data | None = None,
    policy: GivenPolicy | None = None,
    expression: Data | None = None,
    layer: str | None = None,
    name: str | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **flags: Unpack[Flags],
) -> Ranking:
    """`check` each of the data's embeddings, and rank them. Everything but the embeddings is read once.

    An embedding that is absent or unusable gets an `invalid` result, and the others are judged all the same.
    """
    keys = _checked_keys(embeddings)
    if flags.get("embedding") is not None:
        raise TypeError("`compare` takes `embeddings`, a list, in place of `embedding`.")
    require_threads(threads)
    submission = submission_name(data)
    jobs = by_embedding([Job(submission, submission, submission, label=checked_name(name))], keys)
    inputs = [data, reference, expression, flags.get("sample_sheet")]
    results, cache = {}, ReferenceCache()
    with Reader(keys) as reader:
        for key, job in zip(keys, jobs, strict=True):
            flags["embedding"] = key
            prepared = prepare(
                data,
                reference=reference,
                policy=policy,
                expression=expression,
                layer=layer,
                name=job.label,
                seed=seed,
                cache=cache,
                reader=reader,
                **flags,
            )
            results[key] = protect_inputs(judge(prepared, threads=threads, progress=progress), inputs, policy)
            del prepared  # so that one embedding is in memory at a time
    return Ranking(results, tuple(jobs), storage.files_given(inputs, policy))


def _checked_keys(embeddings: object) -> list[str]:
    if isinstance(embeddings, str) or not isinstance(embeddings, Iterable):
        raise TypeError(f"`embeddings` must be a list of names, not {type(embeddings).__name__}.")
    keys = list(embeddings)
    if not all(isinstance(key, str) for key in keys):
        raise TypeError("`embeddings` must hold names, such as keys of `obsm`.")
    if not keys:
        raise ValueError("`embeddings` is empty. Name at least one.")
    return list(dict.fromkeys(map(str, keys)))
