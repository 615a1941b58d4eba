#!/usr/bin/env python3
"""Makes docs/screenshot.png from `salaam demo`. Usage: screenshot.py PATH_TO_SALAAM"""

import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "benches/race"))

from term import Term


def main(salaam: Path) -> None:
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        with Term([salaam, "demo"], env, home, cols=150, rows=38) as term:
            term.wait_for("cd my-project", 60)
            term.wait_quiet(1, 10)
            term.screenshot(ROOT / "docs/screenshot.png")
            term.hang_up()
            term.process.wait(10)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
