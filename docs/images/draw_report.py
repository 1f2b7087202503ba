"""Draws docs/images/report.png from a result folder. It needs Chromium.

mapqc-gate demo --lung
mapqc-gate check mapqc-demo/lung/mapped_q_and_r.h5ad --embedding X --role r_or_q --query-label q --sample sample \\
    --dataset study --donor donor_id --condition lung_condition --control Healthy --cell-type ann_level_4 \\
    --name "Fibrotic lung"
python docs/images/draw_report.py mapqc-results
"""

import os
import subprocess
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

PICTURE = Path(__file__).with_name("report.png")
SIZE = (1560, 864)
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)
# The head of the report, beside some of its figures.
STYLE = """<style>
nav, footer, .lede, figcaption, .explorer .key, .tall, .note, #checklist tbody tr:not(:nth-child(7), :nth-child(10)),
#design, #tests, #samples, #cell-types, #map ~ *, #findings { display: none }
nav + main { margin: 0; max-width: none; columns: 2; column-gap: 3em; padding: 1.6em 2em }
#map { break-before: column; margin-top: 0 }
.explorer .view { grid-template-columns: 1fr }
</style>"""


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    report = (parser.parse_args().folder / "report.html").read_text("utf-8")
    with TemporaryDirectory() as scratch:
        page, shot = Path(scratch, "page.html"), Path(scratch, "shot.png")
        page.write_text(report.replace("</head>", f"{STYLE}</head>"), "utf-8")
        flags = [*FLAGS.split(), "hide-scrollbars", f"user-data-dir={scratch}/profile", f"screenshot={shot}"]
        flags += [f"window-size={SIZE[0]},{SIZE[1] + 200}", *(["no-sandbox"] if os.geteuid() == 0 else [])]
        subprocess.run(["chromium", *(f"--{flag}" for flag in flags), page.as_uri()], check=True, capture_output=True)
        Image.open(shot).convert("RGB").crop((0, 0, *SIZE)).quantize(dither=Image.Dither.NONE).save(PICTURE)


if __name__ == "__main__":
    main()
