"""The submissions of one pytest run: their policies, and their results, each computed once."""

import os
import traceback
from collections.abc import Collection, Generator
from contextlib import suppress
from pathlib import Path

import pytest

from mapqc_gate.batch import check_submission, policy_or_defaults
from mapqc_gate.inputs.prepare import ReferenceCache
from mapqc_gate.io.ownership import NotOurs, WouldOverwrite
from mapqc_gate.manifests import folder_name, name_of, namesakes
from mapqc_gate.models.checks import Verdict
from mapqc_gate.models.policy import Policy
from mapqc_gate.outputs import files_read, require_apart
from mapqc_gate.pytest_plugin import finding
from mapqc_gate.pytest_plugin.sharing import compute_once
from mapqc_gate.pytest_plugin.summary import Row, out_folder
from mapqc_gate.report import folder as files
from mapqc_gate.report import text
from mapqc_gate.result import Result
from mapqc_gate.testing import blocking, headline, reasons

_PLUGIN = "mapqc-submissions"


class Submissions:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.collected: set[Path] = set()
        self.selected: dict[Path, set[str]] = {}
        """The manifests with a test left to run, and the names of those tests."""
        self._given_policy = finding.given_policy(config)
        self._for_rules: dict[Path, list[Path]] = {}
        self._results: dict[Path, Result | str] = {}
        self._cache = ReferenceCache()
        self._unreported: list[Row] = []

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
        found = finding.policies_above(path.parent) or finding.policies_above(self.config.invocation_params.dir)
        if len(found) > 1:  # were the nearest to win, a submitter could bring a policy of their own
            names = " and ".join(map(self._shown, found))
            message = f"Two policies could apply to {self._shown(path)}: {names}. Remove one, or give --mapqc-policy."
            pytest.fail(text.plain(message), pytrace=False)
        return found[0] if found else None

    def policy(self, manifest: Path) -> Policy:
        return policy_or_defaults(self.policy_file(manifest))

    def for_rules(self, rules: Path) -> list[Path]:
        """The manifests that the command line names; where it names none, all that lie with the rules' policy."""
        if rules not in self._for_rules:
            start = self.config.invocation_params.dir
            named = [Path(os.path.normpath(start / argument.partition("::")[0])) for argument in self.config.args]
            found = {manifest for path in named for manifest in finding.manifests_under(path, self.config)}
            self._for_rules[rules] = sorted(found) or finding.manifests_under(self._home(rules), self.config)
            self.collected.update(self._for_rules[rules])
        return self._for_rules[rules]

    def key(self, manifest: Path) -> str:
        shown = self._shown(manifest)
        return folder_name(shown, shared=bool(namesakes(shown, map(self._shown, self.collected))))

    def result(self, manifest: Path) -> Result:
        if manifest not in self._results:
            self._results[manifest] = found = self._obtain(manifest)
            if isinstance(found, Result):
                policy = self.policy_file(manifest)
                shown = self._shown(policy) if policy else "none found, so the built-in defaults"
                self._unreported.append(Row(key=self.key(manifest), policy=shown, record=found.model_dump_json()))
        if isinstance(found := self._results[manifest], str):
            pytest.fail(found, pytrace=False)
        return found

    def valid_result(self, manifest: Path) -> Result:
        """An invalid result has no samples or cells, so a rule over them would hold without testing anything."""
        result = self.result(manifest)
        if result.verdict is Verdict.INVALID:
            pytest.fail(f"{headline(result)}\n{reasons(result, blocking(result))}", pytrace=False)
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
        return compute_once(manifest, self.selected, self._judge, folder)

    def _judge(self, manifest: Path) -> Result | str:
        """The result, or what to tell every test that asks for it."""
        out = out_folder(self.config)
        try:
            if refusal := self._refusal([manifest]):
                return refusal
            if out:
                files.clear(out)
                files.clear(out / self.key(manifest))
            policy, others = self.policy_file(manifest), self._namesakes(manifest)
            result = check_submission(manifest, policy, namesakes=others, cache=self._cache)
            if out:
                result.save(out / self.key(manifest), overwrite=self.config.getoption("mapqc_force"))
        except Exception:
            lines = (f"| {text.plain(line)}" for line in traceback.format_exc().splitlines())
            return "\n".join(["mapqc-gate failed. This is not a verdict on the data.", *lines])
        return result

    def _refusal(self, manifests: Collection[Path]) -> str | None:
        """Why these submissions' results cannot be written to --mapqc-out."""
        out, overwrite = out_folder(self.config), self.config.getoption("mapqc_force")
        if not out or not out.exists():
            return None
        try:
            if len(manifests) > 1:
                files.require_replaceable(out, files.INDEX_FILES, overwrite=overwrite)
            for manifest in manifests:
                folder = out / self.key(manifest)
                with suppress(pytest.fail.Exception):  # with two policies, its tests fail and nothing is written
                    require_apart([out, folder], files_read([manifest], self.policy_file(manifest)))
                files.require_replaceable(folder, files.result_files(pdf=False), overwrite=overwrite)
        except NotOurs as error:
            return text.plain(error.advice("--mapqc-force"))
        except WouldOverwrite as error:
            return text.plain(error)
        return None

    def _namesakes(self, manifest: Path) -> list[str]:
        candidates = set(self.collected)
        if any(waiver.submission == name_of(manifest.name) for waiver in self.policy(manifest).waivers):
            # Running one manifest alone must not win it another's waiver.
            candidates.update(finding.manifests_under(self._home(manifest), self.config))
        others = map(Path, namesakes(str(manifest), map(str, candidates)))
        rivals = [other for other in others if self.policy_file(other) == self.policy_file(manifest)]
        return [other.relative_to(os.path.commonpath([manifest, other])).as_posix() for other in rivals]

    def _home(self, path: Path) -> Path:
        policy = self.policy_file(path)
        return policy.parent if policy and path.is_relative_to(policy.parent) else self.config.rootpath

    def _shown(self, path: Path) -> str:
        start = self.config.invocation_params.dir
        return str(path.relative_to(start) if path.is_relative_to(start) else path)
