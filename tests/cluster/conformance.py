"""The conformance suite as one class, so that its tests can share a connection."""

import test_sandboxes
from test_sandboxes import box, open_box, stage  # noqa: F401

TestConformance = type(
    "TestConformance",
    (),
    {
        name: staticmethod(it)
        for name, it in vars(test_sandboxes).items()
        if name.startswith("test_")
    },
)
