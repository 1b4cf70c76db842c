"""A journal's chain, as anyone could recompute it."""

import hashlib


def rechained(text):
    """The journal, and the anchor that would fit it."""
    link, lines = "", []
    for line in text.splitlines():
        entry = line.partition('"entry":')[2][:-1]
        link = hashlib.sha256((link + entry).encode()).hexdigest()[:48]
        lines.append(f'{{"hash":"{link}","entry":{entry}}}\n')
    return "".join(lines), {"lines": len(lines), "hash": link}
