"""Many submissions in one run: their names, their result folders, and the loop that judges them.

The command line, pytest and the GitHub Action all go through here. `manifests` finds what is in a folder.
"""

import os
import re
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import groupby
from pathlib import Path

from mapqc_gate import __version__, manifests
from mapqc_gate.api import check
from mapqc_gate.flags import Flags
from mapqc_gate.inputs.prepare import Prepared, ReferenceCache, prepare, submission_name
from mapqc_gate.inputs.reader import Reader
from mapqc_gate.io.documents import files_read, read_policy
from mapqc_gate.io.files import distinct_path, real
from mapqc_gate.io.writing import locked, require_apart
from mapqc_gate.manifests import Obstacle
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Finding, InvalidInput, encodable, quoted
from mapqc_gate.models.policy import Policy
from mapqc_gate.models.result import Provenance
from mapqc_gate.report import storage
from mapqc_gate.results.result import ReportError, Result, save_index
from mapqc_gate.verdict.survey import Progress

# GitHub refuses characters beyond U+FFFF and hides names that start with a dot. The index's files end in .html and .md.
_UNFIT_FOR_FOLDER = re.compile(r"[^\w.-]|[^\x00-\uffff]|\A[.-]|\.\Z|\.(?=(html|md|json|txt)\Z)", re.IGNORECASE)
_LONGEST_FOLDER_NAME = 70
_CHECKSUM_SUFFIX = re.compile(r"~[0-9a-f]{8}\Z")


@dataclass(frozen=True)
class Job:
    """One submission of a run, or one of its embeddings."""

    data: str
    """The path of its manifest or its data, as it was given or found."""
    name: str
    """What the policy's waivers call it."""
    key: str
    """Names its result folder. No other job of the run has it."""
    namesakes: tuple[Path, ...] = ()
    """The other manifests of its name. They make it invalid, since it would get their waivers."""
    obstacle: Obstacle | None = None
    label: str | None = None
    """What its result calls it, in place of `name`."""
    embedding: str | None = None
    """Where the run compares several."""


class NoManifests(ValueError):
    """A folder was given, and there is nothing in it to judge."""


def find_jobs(inputs: Iterable[str]) -> list[Job]:
    """A job for each file, and for each manifest in each folder. A file that is reached twice is judged once."""
    found: dict[tuple[Path, str], tuple[str, Obstacle | None]] = {}
    for given in inputs:
        if not manifests.is_searchable(Path(given)):
            found[_identity(given)] = (given, None)  # naming a misnamed manifest is enough to have it judged
        elif in_folder := manifests.find(Path(given)):
            for path, obstacle in in_folder.items():
                found.setdefault(_identity(path), (str(path), obstacle))
        else:
            raise NoManifests(f"the folder {given} holds no *.mapqc.yaml. Name a data file, or a folder of manifests.")
    return name_jobs(dict(found.values()))


def name_jobs(found: Mapping[str, Obstacle | None], root: Path | None = None) -> list[Job]:
    """Submissions that share a name are told apart by their paths: from `root`, or else from where they branch.

    Names that differ only in letter case count as one, as they do in GitHub's statuses and on some file systems.
    """
    names = {data: encodable(Path(data).name) if found[data] else submission_name(data) for data in found}
    by_name = defaultdict(list)
    for data, name in names.items():
        by_name[name.casefold()].append(data)
    jobs = []
    for data, name in names.items():
        sharing = by_name[name.casefold()]
        # Where an obstacle has a submission's name, the submission keeps the name and the obstacle gives way.
        rivals = [other for other in sharing if other != data and (found[data] or not found[other])]
        if not rivals:
            jobs.append(Job(data, name, folder_name(name), obstacle=found[data]))
            continue
        path = _shown_path(Path(data), [Path(other) for other in rivals], root)
        key = _with_checksum(name, path)
        namesakes = tuple(Path(other) for other in rivals if manifests.is_manifest(other))
        if manifests.is_manifest(data) and namesakes:
            jobs.append(Job(data, name, key, namesakes))
        else:  # named by its path, so that it gets none of the waivers for the shared name
            jobs.append(Job(data, encodable(path), key, obstacle=found[data]))
    return jobs


def by_embedding(jobs: Sequence[Job], embeddings: Sequence[str]) -> list[Job]:
    """Each job once for each embedding. Where there is one job, the embeddings alone name the folders."""
    split = []
    for job in jobs:
        if job.obstacle:  # it has no data to hold them
            split.append(job)
            continue
        for embedding in embeddings:
            key = folder_name(embedding if len(jobs) == 1 else f"{job.key}.{embedding}")
            split.append(replace(job, key=key, label=f"{job.label or job.name} ({embedding})", embedding=embedding))
    sharing = Counter(job.key.casefold() for job in split)
    return [
        job
        if sharing[job.key.casefold()] == 1
        else replace(job, key=_with_checksum(job.key, f"{job.data}/{job.label}"))
        for job in split
    ]


def with_readers(jobs: Iterable[Job]) -> Iterator[tuple[Job, Reader | None]]:
    """The jobs of one submission's embeddings share a reader, which closes when the last of them is done."""
    for _, group in groupby(jobs, key=lambda job: job.data):
        own = list(group)
        with Reader([job.embedding for job in own]) if len(own) > 1 else nullcontext() as reader:
            yield from ((job, reader) for job in own)


def folder_name(name: str) -> str:
    """The name itself if it can name a folder. Otherwise the nearest that can, with a checksum to keep it apart."""
    return name if name == _fit_for_folder(name) else _with_checksum(name, name)


def as_key(text: str) -> str:
    """A job's key as it is, and any other text turned into one."""
    name = _CHECKSUM_SUFFIX.sub("", text)
    return text if name == _fit_for_folder(name) else folder_name(text)


def _fit_for_folder(name: str) -> str:
    return _UNFIT_FOR_FOLDER.sub("_", name[:_LONGEST_FOLDER_NAME]) or "_"


def _with_checksum(name: str, source: str) -> str:
    return f"{_fit_for_folder(name)}~{sha256(os.fsencode(source)).hexdigest()[:8]}"


def _identity(data: str | Path) -> tuple[Path, str]:
    """The last part is not resolved, since a link to a manifest gives it a second name."""
    return real(Path(data).parent), Path(data).name


def _shown_path(path: Path, others: Sequence[Path], root: Path | None) -> str:
    """`path` from `root`, or else from the deepest folder that holds the others too."""
    return path.relative_to(root).as_posix() if root else distinct_path(path, others)


@dataclass(frozen=True)
class Destination:
    """Where a run writes: a subfolder for each job, and an index."""

    folder: Path
    pdf: bool = False
    overwrite: bool = False
    single: bool = False
    """The run has one job, whose result goes straight into the folder, with no index."""

    def folder_of(self, job: Job) -> Path:
        return self.folder if self.single else self.folder / job.key

    @contextmanager
    def claimed(self, jobs: Sequence[Job], inputs: Iterable[Path]) -> Iterator[None]:
        """Have the folder for a whole run, so that an index and its results are never from two runs.

        Every refusal comes before the first file is removed.
        """
        self.require_apart(jobs, inputs)
        with locked(self.folder):
            self.require_replaceable(jobs, index=not self.single)
            self.clear(jobs)
            yield

    def require_apart(self, jobs: Iterable[Job], inputs: Iterable[Path]) -> None:
        require_apart([self.folder, *map(self.folder_of, jobs)], storage.PROOFS, inputs)

    def require_replaceable(self, jobs: Iterable[Job], *, index: bool) -> None:
        if index:
            storage.require_replaceable(self.folder, storage.INDEX_FILES, overwrite=self.overwrite)
        for job in jobs:
            storage.require_replaceable(
                self.folder_of(job), storage.result_files(pdf=self.pdf), overwrite=self.overwrite
            )

    def clear(self, jobs: Iterable[Job]) -> None:
        """A run that dies must leave no earlier verdict, and nothing that could be taken for one of its own."""
        for job in jobs:
            storage.clear(self.folder_of(job))
        storage.clear(self.folder)
        if storage.results_below(self.folder):
            storage.mark_unfinished(self.folder)

    def save(self, job: Job, result: Result) -> ReportError | None:
        """Returns what kept a report from being drawn. The other files are written even then."""
        try:
            result.save(self.folder_of(job), pdf=self.pdf, overwrite=self.overwrite, indexed=not self.single)
        except ReportError as error:
            return error
        return None

    def save_index(self, jobs: Iterable[Job], results: Mapping[str, Result]) -> ReportError | None:
        """`results` are by key. Returns what kept a consortium's own page from being drawn."""
        unjudged = [job.key for job in jobs if job.key not in results]
        try:
            save_index(results, self.folder, overwrite=self.overwrite, unjudged=unjudged)
        except ReportError as error:
            return error
        return None


@dataclass(frozen=True)
class Outcome:
    """What became of a job."""

    job: Job
    result: Result | None
    """None if the tool, or a service that it calls, failed."""
    error: Exception | None
    """That failure. Beside a result, what kept one of its reports from being drawn."""


def _without_progress(name: str) -> AbstractContextManager[Progress | None]:
    return nullcontext()


@dataclass(frozen=True, kw_only=True)
class Batch:
    """The settings that a run's jobs share. Their reference is loaded once, and is freed with the batch."""

    policy: str | Path | None = None
    reference: str | None = None
    expression: str | None = None
    layer: str | None = None
    flags: Flags = field(default_factory=Flags)
    seed: int | None = None
    threads: int | None = None
    root: Path | None = None
    """The repository that a manifest may not leave."""
    explain: bool = False
    """Whether to add the genes and the second opinions to each verdict."""
    cache: ReferenceCache = field(default_factory=ReferenceCache)

    def files_read(self, jobs: Iterable[Job]) -> list[Path]:
        inputs = [job.data for job in jobs if not job.obstacle]
        return files_read([*inputs, self.reference, self.expression, self.flags.get("sample_sheet")], self.policy)

    def validate(self, job: Job, reader: Reader | None = None) -> check.Validation:
        return check.Validation.of(self._prepare(job, reader))

    def judge(self, job: Job, progress: Progress | None = None, reader: Reader | None = None) -> Result:
        if self.explain:
            from mapqc_gate.api.explain import judge_and_explain

            return judge_and_explain(self._prepare(job, reader), threads=self.threads, progress=progress)
        return check.judge(self._prepare(job, reader), threads=self.threads, progress=progress)

    def run(
        self,
        jobs: Iterable[Job],
        destination: Destination,
        progress_for: Callable[[str], AbstractContextManager[Progress | None]] = _without_progress,
    ) -> Iterator[Outcome]:
        """Judge and save each job in turn. A failure on one does not cost the others their results."""
        for job, reader in with_readers(jobs):
            try:
                with progress_for(job.label or job.name) as progress:
                    result = self.judge(job, progress, reader)
                    outcome = Outcome(job, result, destination.save(job, result))
            except Exception as error:
                traceback.clear_frames(error.__traceback__)  # they hold the submission's data
                outcome = Outcome(job, None, error)
            yield outcome

    def _prepare(self, job: Job, reader: Reader | None) -> Prepared:
        if job.obstacle:
            return self._unread(job, _obstacle_finding(job.obstacle, Path(job.data).name))
        flags = self.flags if job.embedding is None else self.flags | Flags(embedding=job.embedding)
        prepared = prepare(
            job.data,
            reference=self.reference,
            policy=self.policy,
            expression=self.expression,
            layer=self.layer,
            name=job.label,
            seed=self.seed,
            root=self.root,
            cache=self.cache,
            reader=reader,
            **flags,
        )
        if job.namesakes:
            return prepared.refused(self._name_shared(job))
        return replace(prepared, name=job.name)

    def _unread(self, job: Job, finding: Finding) -> Prepared:
        """An invalid submission of which nothing was read."""
        policy = policy_or_defaults(self.policy)
        provenance = Provenance(
            policy=encodable(Path(self.policy).name) if self.policy else None,
            parameters=policy.scoring,
            limits=policy.limits,
            versions={"mapqc-gate": __version__},
        )
        return Prepared(
            name=job.name,
            title=None,
            policy=policy,
            policy_folder=real(Path(self.policy).parent) if self.policy else None,
            findings=(finding,),
            provenance=provenance,
            mapping=None,
        )

    def _name_shared(self, job: Job) -> Finding:
        others = [_shown_path(other, [Path(job.data)], self.root) for other in sorted(job.namesakes)[:5]]
        return codes.NAME_SHARED(
            encodable(f"The name {job.name!r} is also that of {', '.join(others)}."),
            "Rename the manifest: waivers, statuses and result folders go by its file name, whatever its folder.",
        )


def policy_or_defaults(path: str | Path | None) -> Policy:
    """For looking ahead. If the policy cannot be read, judging a submission by it says why."""
    if path:
        with suppress(InvalidInput):
            return read_policy(path)
    return Policy(version=1)


def _obstacle_finding(obstacle: Obstacle, file_name: str) -> Finding:
    name = quoted(encodable(file_name))
    match obstacle:
        case Obstacle.MISNAMED:
            return codes.MANIFEST_MISNAMED(
                f"{name} looks like a manifest, but its name does not end in .mapqc.yaml, so it was not judged.",
                "Rename it to end in .mapqc.yaml. If it is no submission, move it away or add .example to its name.",
            )
        case Obstacle.DEAD_LINK:
            return codes.FOLDER_UNSEARCHED(
                f"{name} is a link that leads nowhere, so any submissions behind it were not judged.",
                "Restore what it points to, remove it, or check a folder that does not hold it.",
            )
        case Obstacle.LINK_OUTSIDE:
            return codes.FOLDER_UNSEARCHED(
                f"{name} is a link that leads out of the repository, so any submissions behind it were not judged.",
                "Put the submissions themselves in the repository, or check a folder that does not hold the link.",
            )
        case Obstacle.UNREADABLE_FOLDER:
            return codes.FOLDER_UNSEARCHED(
                f"The folder {name} cannot be listed, so any submissions in it were not judged.",
                "Get the right to read it, or check a folder that does not hold it.",
            )
