#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""The data, the baseline and the check of reshard's benchmark.

reshard_data.py make FOLDER MIB BYTES     32 shards; a record is a file of BYTES and a label
reshard_data.py shuffle FROM TO MIB       the same job as reshard's, with tarfile
reshard_data.py digest FOLDER             the count of files, and a sum over their names and bytes
"""
import glob
import hashlib
import os
import random
import sys
import tarfile

SHARDS = 32


def member(name, data):
    """A ustar member, made by hand since tarfile would take minutes."""
    header = b"".join((name.ljust(100, b"\0"), b"0000644\0", b"0000000\0" * 2,
                       b"%011o\0" % len(data), b"13727410000\0", b" " * 8, b"0", bytes(100),
                       b"ustar\x0000"))
    header = header[:148] + b"%06o\0 " % sum(header) + header[156:]
    return header.ljust(512, b"\0") + data + bytes(-len(data) % 512)


def make(folder, mebibytes, size):
    """The data is random hex digits, so it compresses to about half."""
    os.makedirs(folder)
    number = 0
    for shard in range(SHARDS):
        with open(f"{folder}/in-{shard:02}.tar", "wb") as out:
            while out.tell() < int(mebibytes) * 2**20 // SHARDS:
                out.write(member(b"%09d.jpg" % number, os.urandom(int(size) // 2).hex().encode()))
                out.write(member(b"%09d.cls" % number, b"%d" % (number % 1000)))
                number += 1
            out.write(bytes(1024))


def shuffle(source, folder, mebibytes):
    records = {}
    for path in sorted(glob.glob(f"{source}/*.tar")):
        tar = tarfile.open(path)
        for info in tar:
            records.setdefault(info.name.split(".")[0], []).append((tar, info))
    order = list(records.values())
    random.Random(0).shuffle(order)
    os.makedirs(folder)
    shard = 0
    while order:
        with tarfile.open(f"{folder}/out-{shard:04}.tar", "w") as out:
            while order and out.offset < int(mebibytes) * 2**20:
                for tar, info in order.pop():
                    out.addfile(info, tar.extractfile(info))
        shard += 1


def digest(folder):
    count = total = 0
    for path in glob.glob(f"{folder}/*.tar"):
        with tarfile.open(path) as tar:
            for info in tar:
                content = info.name.encode() + tar.extractfile(info).read()
                total += int.from_bytes(hashlib.sha256(content).digest(), "big")
                count += 1
    print(count, hex(total))


if __name__ == "__main__":
    {"make": make, "shuffle": shuffle, "digest": digest}[sys.argv[1]](*sys.argv[2:])
