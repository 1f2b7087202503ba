"""The action's two steps: `plan` finds what to judge, and `gate` judges and publishes it."""

import sys
import traceback
from importlib import import_module

from mapqc_gate.github import FAILED, ActionError, runner
from mapqc_gate.github.runner import Annotation, Context
from mapqc_gate.process import tune_process
from mapqc_gate.report import markdown, text


def main(step: str) -> int:
    try:
        return int(import_module(f"mapqc_gate.github.{step}").run(Context.from_environment()))
    except ActionError as error:
        message = str(error)
    except Exception:
        with runner.commands_stopped():
            traceback.print_exc()
        message = "mapqc-gate failed; the log says where. This is not a verdict on the data."
    runner.annotate(Annotation("error", text.plain(message)))
    runner.write_summary(f"**No verdict:** {markdown.escape(message)}\n")
    return FAILED


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # file names need not be UTF-8
    tune_process()
    sys.exit(main(sys.argv[1]))
