"""Run the `python` blocks of the given pages, or of all. A `py` block is a fragment."""

import re
import sys
from pathlib import Path

folder = Path(__file__).parent
pages = [*map(Path, sys.argv[1:])] or [
    folder.parent / "README.md",
    *folder.glob("*.md"),
]
for page in pages:
    print(page.name, flush=True)
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    exec(compile("\n".join(blocks), page, "exec"), {"__name__": "__main__"})
