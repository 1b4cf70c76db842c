"""The circle certificate, behind a scorer that forgives 1e-6: it must reject an overlap of 1e-9."""

import sys

from common import QUIETLY, goalrun, scratch_campaign

GRID = """\
def pack(count):
    circles = [[(at % 8 + 0.5) / 8, (at // 8 + 0.5) / 8, 1 / 16] for at in range(count)]
    circles[1][0] -= {}
    return circles
"""

missed = False
for overlap in (0, 1e-9):
    with scratch_campaign(QUIETLY) as root:
        goalrun(root, "init", "--template", "circles")
        scorer = root / "harness/grade.py"
        scorer.write_text(scorer.read_text().replace("TOLERANCE = 0.0", "TOLERANCE = 1e-6"))
        (root / "solution/packing.py").write_text(GRID.format(overlap))
        result, _ = goalrun(root, "certify")
    print(f"An overlap of {overlap}: {result['findings'][0]['text']}")
    missed |= result["certified"] == bool(overlap)
sys.exit("A target was missed." if missed else 0)
