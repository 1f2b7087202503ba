"""The submissions of one pytest run: a test for each check, and their policies and results, each computed once."""

import os
import pickle
import traceback
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import pytest
from filelock import FileLock, Timeout

from mapqc_gate import manifests
from mapqc_gate.api.batch import Batch, Destination, Job, name_jobs, policy_or_defaults
from mapqc_gate.consortium.rules_file import RuleError, read_rules, rules_path
from mapqc_gate.inputs.prepare import submission_name
from mapqc_gate.io.documents import read_manifest
from mapqc_gate.io.files import real
from mapqc_gate.io.writing import NotOurs, WouldOverwrite, write_atomically
from mapqc_gate.manifests import Found
from mapqc_gate.models.checks import Check, CheckKind, CheckName, RuleName, Status, Verdict
from mapqc_gate.models.findings import InvalidInput
from mapqc_gate.models.policy import Policy
from mapqc_gate.models.result import Record
from mapqc_gate.pytest_plugin import SummaryRow, out_folder
from mapqc_gate.report import text
from mapqc_gate.results.result import Result
from mapqc_gate.testing import blocking, reasons, why_no_pass

_PLUGIN = "mapqc-submissions"
_MARKERS = {CheckKind.INPUT: "mapqc_input", CheckKind.REQUIREMENT: "mapqc_rule", CheckKind.RULE: "mapqc_rule"}


class ManifestFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        self.foreseen = Submissions.of(self.config).checks(self.path)
        for name in self.foreseen:
            item = CheckItem.from_parent(self, name=str(name))
            item.add_marker("mapqc")
            item.add_marker(_MARKERS.get(name.kind, "mapqc_mapping"))
            yield item


class CheckItem(pytest.Item):
    def runtest(self) -> None:
        submissions = Submissions.of(self.config)
        result = submissions.result(self.path)
        assert isinstance(self.parent, ManifestFile)
        if unforeseen := [check for check in blocking(result) if check.name not in self.parent.foreseen]:
            pytest.fail(reasons(result, unforeseen), pytrace=False)  # they have no tests of their own to fail
        absent = Check(name=self.name, status=Status.SKIPPED, message="The result holds no such check.")
        check = next((check for check in result.checks if check.name == self.name), absent)
        if not _writes_xunit2(self.config):
            self.user_properties += _properties(result, check)
        if check.status is Status.PASSED:
            return
        if check.status is Status.WAIVED:
            pytest.xfail(text.plain(f"waived: {check.waiver} ({check.message})"))
        if check.status is Status.ADVISORY:
            pytest.xfail(text.plain(f"advisory: {check.message}"))
        if check.status is not Status.SKIPPED:
            pytest.fail(reasons(result, [check]), pytrace=False)
        cause_is_run = any(cause.name in submissions.selected[self.path] for cause in blocking(result))
        if result.verdict is not Verdict.PASS and not cause_is_run:
            # The tests that would fail were deselected, and a skip would leave the run green.
            pytest.fail(f"Not tested. {why_no_pass(result)}", pytrace=False)
        raise pytest.skip.Exception(text.plain(check.message), _use_item_location=True)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, text.plain(f"{self.path.name}: {self.name}")


def _writes_xunit2(config: pytest.Config) -> bool:
    """That schema, pytest's default, allows no properties on a test case."""
    return bool(config.getoption("xmlpath", None)) and config.getini("junit_family") == "xunit2"


def _properties(result: Record, check: Check) -> list[tuple[str, object]]:
    low, high = check.interval or (None, None)
    figures = {"value": check.value, "interval_low": low, "interval_high": high, "limit": check.limit}
    known = {"verdict": str(result.verdict), "status": str(check.status), **figures}
    return [(f"mapqc_{name}", value) for name, value in known.items() if value is not None]


class Submissions:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.collected: Found = {}
        self.selected: dict[Path, set[str]] = {}
        """The manifests with a test left to run, and the names of those tests."""
        self._given_policy = _given_policy(config)
        out = out_folder(config)
        self._destination = Destination(out, overwrite=config.getoption("mapqc_force")) if out else None
        self._batch = Batch()
        self._for_rules: dict[Path, list[Path]] = {}
        self._jobs: dict[str, Job] = {}
        self._results: dict[Path, Result | str] = {}
        """Each manifest's result, or the message that says why it has none."""
        self._unreported: list[SummaryRow] = []

    @classmethod
    def of(cls, config: pytest.Config) -> "Submissions":
        if not config.pluginmanager.has_plugin(_PLUGIN):
            config.pluginmanager.register(cls(config), _PLUGIN)
        submissions = config.pluginmanager.get_plugin(_PLUGIN)
        assert isinstance(submissions, cls)
        return submissions

    def policy_file(self, path: Path) -> Path | None:
        """The policy of a manifest, or of a file of rules."""
        if self._given_policy:
            return self._given_policy
        found = manifests.policies_above(path.parent) or manifests.policies_above(self.config.invocation_params.dir)
        if len(found) > 1:  # were the nearest to win, a submitter could bring a policy of their own
            names = " and ".join(map(self._shown, found))
            message = f"Two policies could apply to {self._shown(path)}: {names}. Remove one, or give --mapqc-policy."
            pytest.fail(text.plain(message), pytrace=False)
        return found[0] if found else None

    def policy(self, manifest: Path) -> Policy:
        return policy_or_defaults(self.policy_file(manifest))

    def checks(self, manifest: Path) -> list[CheckName | RuleName]:
        """Those that its result will hold, as far as its policy and the manifest itself show."""
        policy, file = self.policy(manifest), self.policy_file(manifest)
        asked = policy.asked_checks
        rules = None
        with suppress(InvalidInput):  # its `schema` test will say why
            if read_manifest(manifest).submission.columns.covariates:
                asked.append(CheckName.COVARIATES)
        with suppress(InvalidInput):
            rules = read_rules(policy, file.parent) if file else None
        return [*CheckName.in_result(asked), *(rule.name for rule in (rules.rules if rules else ()))]

    def waived_rule(self, manifest: Path, file: Path, function: str) -> Check | None:
        """The policy's rules can be collected as ordinary tests too, and a waiver must hold there as well."""
        policy = self.policy_file(manifest)
        rules = rules_path(self.policy(manifest), policy.parent) if policy else None
        if rules is None or real(rules) != real(file):
            return None
        return next(
            (check for check in text.waived(self.result(manifest)) if check.name == RuleName.of(function)), None
        )

    def for_rules(self, rules: Path) -> list[Path]:
        """The manifests that the command line names; where it names none, all that lie with the rules' policy."""
        if rules not in self._for_rules:
            start = self.config.invocation_params.dir
            named = [Path(os.path.normpath(start / argument.partition("::")[0])) for argument in self.config.args]
            found = self._find(named)
            if None not in found.values():
                found |= self._find([self._home(rules)])
            self._for_rules[rules] = sorted(found)
            self.collected = found | self.collected
        return self._for_rules[rules]

    def name(self, manifest: Path) -> str:
        return manifest.name if self.collected[manifest] else submission_name(manifest)

    def job(self, manifest: Path) -> Job:
        """A job's key depends on the other submissions, so ask only once all are collected."""
        if str(manifest) not in self._jobs:
            self._jobs = _jobs_by_path(self.collected)
        return self._jobs[str(manifest)]

    def result(self, manifest: Path) -> Result:
        if manifest not in self._results:
            self._results[manifest] = result = self._obtain(manifest)
            if isinstance(result, Result):
                policy = self.policy_file(manifest)
                shown = self._shown(policy) if policy else "none found, so the built-in defaults"
                row = SummaryRow(key=self.job(manifest).key, policy=shown, record=result.model_dump_json())
                self._unreported.append(row)
        result = self._results[manifest]
        if isinstance(result, str):
            pytest.fail(result, pytrace=False)
        return result

    def valid_result(self, manifest: Path) -> Result:
        """An invalid result has no samples or cells, so a rule over them would hold without testing anything."""
        result = self.result(manifest)
        if result.verdict is Verdict.INVALID:
            pytest.fail(why_no_pass(result), pytrace=False)
        return result

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            callspec = getattr(item, "callspec", None)
            if item.get_closest_marker("mapqc") and item.path in self.collected:
                self.selected.setdefault(item.path, set()).add(item.name)
            elif callspec and (manifest := callspec.params.get("mapqc_manifest")):
                self.selected.setdefault(manifest, set())
        # An xdist worker cannot end the run from here. There, the submission's own tests fail with the refusal.
        can_exit = not hasattr(self.config, "workerinput") and not self.config.option.collectonly
        if can_exit and (refusal := self._refusal(self.selected)):
            pytest.exit(refusal, returncode=pytest.ExitCode.INTERRUPTED)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Reports are what xdist carries from a worker to the process that prints the summary."""
        report = yield
        if self._unreported:
            vars(report)["mapqc"], self._unreported = self._unreported, []
        return report

    def _obtain(self, manifest: Path) -> Result | str:
        worker = getattr(self.config, "workerinput", None)
        if not worker or not self.config.option.basetemp:
            return self._judge(manifest)
        folder = Path(self.config.option.basetemp).parent / f"mapqc-{worker['testrunuid']}"
        return _judge_once(manifest, self.selected, self._judge, folder)

    def _judge(self, manifest: Path) -> Result | str:
        """The result, or what to tell every test that asks for it."""
        try:
            if refusal := self._refusal([manifest]):
                return refusal
            job = self.job(manifest)
            if self._destination:
                self._destination.clear([job])
            result = self._batch_of(manifest).judge(replace(job, namesakes=self._namesakes(manifest)))
            if self._destination and (report_error := self._destination.save(job, result)):
                raise report_error
        except RuleError as error:
            return f"{text.plain(error)}\nThis is not a verdict on the data."
        except Exception:
            lines = (f"| {text.plain(line)}" for line in traceback.format_exc().splitlines())
            return "\n".join(["mapqc-gate failed. This is not a verdict on the data.", *lines])
        return result

    def _batch_of(self, manifest: Path) -> Batch:
        """Manifests may have different policies. Their batches share one cache of the reference."""
        return replace(self._batch, policy=self.policy_file(manifest))

    def _refusal(self, paths: Collection[Path]) -> str | None:
        """Why these submissions' results cannot be written to --mapqc-out."""
        if not self._destination or not self._destination.folder.exists():
            return None
        try:
            for manifest in paths:
                jobs = [self.job(manifest)]
                with suppress(pytest.fail.Exception):  # with two policies, its tests fail and nothing is written
                    self._destination.require_apart(jobs, self._batch_of(manifest).files_read(jobs))
            self._destination.require_replaceable(map(self.job, paths), index=len(paths) > 1)
        except NotOurs as error:
            return text.plain(error.advice("--mapqc-force"))
        except WouldOverwrite as error:
            return text.plain(error)
        return None

    def _namesakes(self, manifest: Path) -> tuple[Path, ...]:
        """The other manifests of its name under the same policy."""
        job = self.job(manifest)
        if any(waiver.submission == job.name for waiver in self.policy(manifest).waivers):
            # Running one manifest alone must not win it another's waiver.
            job = _jobs_by_path(self._find([self._home(manifest)]) | self.collected)[str(manifest)]
        return tuple(other for other in job.namesakes if self.policy_file(other) == self.policy_file(manifest))

    def _find(self, paths: Iterable[Path]) -> Found:
        """What pytest would collect if it were given these paths."""
        found: Found = {}
        for path in paths:
            if path.is_dir():
                found |= manifests.find(path, ignored=self.config.getini("norecursedirs"))
            elif manifests.examine(path):
                found[path] = None
        return found

    def _home(self, path: Path) -> Path:
        policy = self.policy_file(path)
        return policy.parent if policy and path.is_relative_to(policy.parent) else self.config.rootpath

    def _shown(self, path: Path) -> str:
        start = self.config.invocation_params.dir
        return str(path.relative_to(start) if path.is_relative_to(start) else path)


def _jobs_by_path(found: Found) -> dict[str, Job]:
    return {job.data: job for job in name_jobs({str(path): obstacle for path, obstacle in found.items()})}


def _given_policy(config: pytest.Config) -> Path | None:
    if (option := config.getoption("mapqc_policy")) is not None:
        path = config.invocation_params.dir / Path(option).expanduser()
    elif setting := config.getini("mapqc_policy"):
        path = (config.inipath.parent if config.inipath else config.invocation_params.dir) / setting
    else:
        return None
    if not path.is_file():
        raise pytest.UsageError(f"The mapqc policy {path} is not a file. Correct --mapqc-policy or mapqc_policy.")
    return Path(os.path.normpath(path))


def _judge_once(
    wanted: Path, upcoming: Iterable[Path], judge: Callable[[Path], Result | str], folder: Path
) -> Result | str:
    """`judge(wanted)`, from whichever xdist worker gets there first. `folder` is private to this run.

    Neighbouring tests go to different workers, so one that would have to wait takes on an upcoming manifest instead.
    """

    def stored(manifest: Path) -> Path:
        return folder / sha256(os.fsencode(manifest)).hexdigest()

    def store(manifest: Path, *, wait: bool) -> None:
        with FileLock(stored(manifest).with_suffix(".lock"), timeout=-1 if wait else 0):
            if not stored(manifest).exists():
                with write_atomically(stored(manifest)) as path:
                    path.write_bytes(pickle.dumps(judge(manifest)))

    folder.mkdir(mode=0o700, exist_ok=True)
    for manifest in (wanted, *upcoming):
        if stored(wanted).exists():
            break
        with suppress(Timeout):
            store(manifest, wait=False)
    store(wanted, wait=True)
    result: Result | str = pickle.loads(stored(wanted).read_bytes())
    return result
