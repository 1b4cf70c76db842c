"""Makes the holdout: two worlds of each theme, from the vault's secret seed."""

import json
import os
import random
import shutil
from pathlib import Path

VARIATIONS = 5  # the simulator chooses a world's answer by its seed modulo this

dev, draw = (
    json.loads(Path("eval/dev/worlds.json").read_text("utf-8-sig")),
    random.Random(os.environ["GOALRUN_SEED"]),
)
sealed = {}
for theme in dict.fromkeys(it["theme"] for it in dev["worlds"].values()):
    seen = {it["seed"] % VARIATIONS for it in dev["worlds"].values() if it["theme"] == theme}
    for place, variation in enumerate(sorted(set(range(VARIATIONS)) - seen)[:2], 1):
        seed = VARIATIONS * draw.randrange(1, 10**6) + variation
        sealed[f"{theme}-{place}"] = {"theme": theme, "seed": seed}

inputs = Path("out/holdout/inputs")
inputs.mkdir(parents=True)
shutil.copyfile("eval/dev/opening.jsonl", inputs / "opening.jsonl")
(inputs / "worlds.json").write_text(json.dumps(dev | {"worlds": sealed}))
