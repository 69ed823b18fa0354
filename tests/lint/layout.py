#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Checks the layout that docs/architecture.md describes: layout.py [ROOT]

A directory includes only what it may, directories form no cycle, and neither do the calls between
the files of a directory. It prints each violation, and exits 1 if there is any.
"""
import graphlib
import re
import sys
from pathlib import Path

LIBRARIES = {"plugin/proto", "plugin/slurm", "plugin/client"}
INCLUDE = re.compile(r'^#include "((?:common|plugin|contrib|tests)/[^"]+)"', re.M)
DEFINITION = re.compile(r"^(?!static)\w[\w *]*?\b(\w+)\([^;{}]*\)\n\{", re.M)
STATIC = re.compile(r"^static [^(;=]*?\b(\w+)\(", re.M)
NAME = re.compile(r"(?<![.>\w])(?<!struct )(\w+)(?=[(,)};])")
COMMENT_OR_STRING = re.compile(r"""/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.S)


def directory(path):
    return "/".join(str(path).split("/")[:2])


def may_include(source, target):
    if target == source or target.startswith("common/"):
        return True
    if source.startswith("plugin/"):
        return target in LIBRARIES
    return source.startswith("contrib/") and target == "contrib/libsmesh"


def cycles(graph):
    """Yields cycles, and removes an edge of each so that the next can be found."""
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            graph[cycle[0]].remove(cycle[1])
            yield " -> ".join(cycle)


def check_includes(sources):
    graph = {}
    for path, text in sources.items():
        for header in INCLUDE.findall(text):
            source, target = directory(path), directory(header)
            if not may_include(source, target):
                yield f"{path} may not include {header}"
            elif source != target:
                graph.setdefault(source, set()).add(target)
    for cycle in cycles(graph):
        yield f"directories include each other: {cycle}"


def check_calls(sources):
    code = {path: COMMENT_OR_STRING.sub("", text) for path, text in sources.items()
            if path.endswith(".c")}
    defined_in = {(directory(path), name): path for path, text in code.items()
                  for name in DEFINITION.findall(text) if name != "main"}
    graph = {}
    for path, text in code.items():
        names = set(NAME.findall(text)) - set(STATIC.findall(text))
        graph[path] = {defined_in.get((directory(path), name), path) for name in names} - {path}
    for cycle in cycles(graph):
        yield f"files call each other: {cycle}"


def main():
    root = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    sources = {str(path.relative_to(root)): path.read_text()
               for top in ("common", "plugin", "contrib")
               for path in sorted((root / top).rglob("*")) if path.suffix in (".c", ".h", ".def")}
    if not sources:
        sys.exit(f"{root} has no source: run this in the root of the project")
    violations = [*check_includes(sources), *check_calls(sources)]
    for violation in violations:
        print(violation)
    sys.exit(1 if violations else 0)


if __name__ == "__main__":
    main()
