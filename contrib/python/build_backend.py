# SPDX-License-Identifier: MIT
"""Builds the smesh wheel with the standard library alone, so that pip needs no network.

In a checkout with a C compiler and xxhash.h, libsmesh is compiled into the wheel, which then needs
nothing else. Otherwise the package loads the libsmesh that is installed.
"""

from __future__ import annotations

import base64
import hashlib
import io
import os
import shlex
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

VERSION = "0.1.0"
STEM = f"smesh-{VERSION}"
METADATA = f"""\
Metadata-Version: 2.1
Name: smesh
Version: {VERSION}
Summary: Ranks, signs of life and checkpoints for programs in a Slurm mesh
License: MIT
Requires-Python: >=3.8
Classifier: Typing :: Typed
"""

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
LIBRARY_SOURCES = (
    "contrib/libsmesh/*.c", "common/checkpoint/*.c", "common/os/abstract.c", "common/os/clock.c",
    "common/os/file.c", "common/os/path.c", "common/text/error.c", "common/text/sanitize.c",
    "common/text/text.c", "common/text/units.c",
)


def read_package() -> dict[str, bytes]:
    paths = [*sorted(HERE.glob("smesh/*.py")), HERE / "smesh/py.typed"]
    return {f"smesh/{path.name}": path.read_bytes() for path in paths}


def compile_library() -> bytes | None:
    sources = [str(path) for pattern in LIBRARY_SOURCES for path in sorted(ROOT.glob(pattern))]
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "library")
        try:
            subprocess.run([
                *shlex.split(os.environ.get("CC", "cc")), "-std=c11", "-O2", "-D_GNU_SOURCE",
                "-fPIC", "-shared", "-pthread", "-fstack-protector-strong", f"-I{ROOT}",
                f"-Wl,-soname,libsmesh.so.1,--version-script={ROOT}/contrib/libsmesh/libsmesh.map",
                "-o", str(output), *sources], check=True)
        except (OSError, subprocess.CalledProcessError):
            print("cannot compile libsmesh: the installed one will be used", file=sys.stderr)
            return None
        return output.read_bytes()


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    files, platform, info = read_package(), "any", f"{STEM}.dist-info"
    library = compile_library()
    if library:
        files["smesh/libsmesh.so.1"] = library
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    tag = f"py3-none-{platform}"
    files[f"{info}/METADATA"] = METADATA.encode()
    files[f"{info}/WHEEL"] = (f"Wheel-Version: 1.0\nGenerator: smesh\nTag: {tag}\n"
                              f"Root-Is-Purelib: {'false' if library else 'true'}\n").encode()
    record = "".join(record_line(*item) for item in files.items()) + f"{info}/RECORD,,\n"
    with zipfile.ZipFile(Path(wheel_directory, f"{STEM}-{tag}.whl"), "w") as wheel:
        for name, content in {**files, f"{info}/RECORD": record.encode()}.items():
            wheel.writestr(name, content, zipfile.ZIP_DEFLATED)
    return f"{STEM}-{tag}.whl"


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    files = {**read_package(), "PKG-INFO": METADATA.encode()}
    files.update({name: (HERE / name).read_bytes()
                  for name in ("pyproject.toml", "build_backend.py")})
    with tarfile.open(Path(sdist_directory, f"{STEM}.tar.gz"), "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{STEM}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return f"{STEM}.tar.gz"
