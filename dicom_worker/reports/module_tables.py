"""highdicom's table of the standard's modules, loaded in a fraction of its usual memory.

It is a 22 MB file in which nearly every keyword and path repeats. As highdicom parses it for the
first report, it takes a third of what a worker without analysis may use.
"""

import json
import sys
from types import SimpleNamespace
from typing import Any

from highdicom import _standard_utils


def load_compactly() -> None:
    """Fills highdicom's cache. Call it before any thread writes a report."""
    entries: dict[tuple[str, ...], dict[str, Any]] = {}
    paths: dict[tuple[str, ...], list[str]] = {}

    def shared(entry: dict[str, Any]) -> dict[str, Any]:
        if "path" not in entry:
            return entry
        path = tuple(map(sys.intern, entry["path"]))
        entry["path"] = paths.setdefault(path, list(path))
        entry["keyword"] = sys.intern(entry["keyword"])
        return entries.setdefault((entry["keyword"], entry["type"], *path), entry)

    module = vars(_standard_utils)
    module["json"] = SimpleNamespace(loads=lambda text: json.loads(text, object_hook=shared))
    try:
        _standard_utils.get_module_attribute_map()
    finally:
        module["json"] = json
