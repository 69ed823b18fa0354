#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Makes shards for the tests of reshard, and reads them back without its code.

shards.py make FOLDER SHARDS RECORDS BYTES    each record is NAME.bin and NAME.cls
shards.py hollow FOLDER SHARDS RECORDS        each record is 8 MiB of zeros, and a hole on disk
shards.py archive SHARD NAME=TEXT...          exactly these files
shards.py list SHARD...                       a line for each file: name, mode, time and MD5
shards.py records SHARD...                    the records in order; fails if one is split
"""
import hashlib
import io
import itertools
import os
import random
import stat
import subprocess
import sys
import tarfile
import time
import zipfile


def make(folder, shards, records, size):
    """The data is random hex digits, so it compresses to about half."""
    shards, records, size = int(shards), int(records), int(size)
    chance = random.Random(1)
    numbers = iter(chance.sample(range(shards * records), shards * records))
    os.makedirs(folder, exist_ok=True)
    for shard in range(shards):
        with tarfile.open(f"{folder}/in-{shard:03}.tar", "w") as tar:
            for number in itertools.islice(numbers, records):
                for extension, data in (("bin", chance.randbytes(size // 2).hex()),
                                        ("cls", f"{chance.randint(-50, 50)}\n")):
                    info = tarfile.TarInfo(f"r{number:06}.{extension}")
                    info.size, info.mtime = len(data), 1600000000 + 2 * number
                    info.mode = chance.choice((0o644, 0o600, 0o755))
                    tar.addfile(info, io.BytesIO(data.encode()))


def hollow(folder, shards, records):
    os.makedirs(folder)
    for shard in range(int(shards)):
        with open(f"{folder}/in-{shard:03}.tar", "wb") as out:
            for number in range(int(records)):
                info = tarfile.TarInfo(f"r{shard}-{number}.bin")
                info.size = 8 << 20
                out.write(info.tobuf())
                out.seek(info.size, os.SEEK_CUR)
            out.write(bytes(1024))


def archive_files(path, *members):
    with tarfile.open(path, "w:gz" if path.endswith("gz") else "w") as tar:
        for name, text in (member.split("=") for member in members):
            info = tarfile.TarInfo(name)
            info.size = len(text)
            tar.addfile(info, io.BytesIO(text.encode()))


def open_tar(path):
    program = {".zst": "zstd", ".lz4": "lz4"}.get(os.path.splitext(path)[1])
    if program:
        return tarfile.open(fileobj=io.BytesIO(subprocess.check_output([program, "-dc", path])))
    return tarfile.open(path)


def tar_files(path):
    tar = open_tar(path)
    for info in tar:
        if not info.isdir():
            data = os.fsencode(info.linkname) if info.issym() else tar.extractfile(info).read()
            yield info.name, info.mode, int(info.mtime), data


def zip_files(path):
    archive = zipfile.ZipFile(path)
    for info in archive.infolist():
        if not info.is_dir():
            is_utf8 = info.flag_bits & 0x800
            name = info.filename if is_utf8 else os.fsdecode(info.filename.encode("cp437"))
            mtime = int(time.mktime(info.date_time + (0, 0, -1)))
            yield name, info.external_attr >> 16, mtime, archive.read(info)


def files(path):
    return zip_files(path) if path.endswith(".zip") else tar_files(path)


def list_files(*paths):
    for path in paths:
        for name, mode, mtime, data in files(path):
            print(ascii(name), oct(stat.S_IMODE(mode)), mtime, hashlib.md5(data).hexdigest())


def list_records(*paths):
    seen = set()
    for path in paths:
        for record, _ in itertools.groupby(name.split(".")[0] for name, *_ in files(path)):
            if record in seen:
                sys.exit(f"the record {record} is split")
            seen.add(record)
            print(record)


if __name__ == "__main__":
    commands = {"make": make, "hollow": hollow, "archive": archive_files, "list": list_files,
                "records": list_records}
    commands[sys.argv[1]](*sys.argv[2:])
