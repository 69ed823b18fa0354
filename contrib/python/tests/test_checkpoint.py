# SPDX-License-Identifier: MIT
import array
import ctypes
import errno
import mmap
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import smesh


def python(code, **variables):
    return subprocess.run([sys.executable, "-c", code], env={**os.environ, **variables},
                          capture_output=True, text=True)


def test_a_lone_process_is_a_mesh_of_one():
    assert (smesh.rank(), smesh.size(), smesh.attempt(), smesh.role()) == (0, 1, 0, "")
    assert smesh.minimum(-2**63) == -2**63
    with pytest.raises(smesh.Error, match="no dimension 'dp'"):
        smesh.coordinate("dp")


def test_a_lone_abort_prints_its_message_and_exits():
    done = python("import smesh; smesh.abort(7, 'no input')")
    assert done.returncode == 7 and "no input" in done.stderr


def test_progress_reports_reach_the_notify_socket():
    name = f"smesh-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("\0" + name)
        listener.settimeout(30)
        python("import smesh; smesh.ready(); smesh.beat(); smesh.progress('a\\nREADY=1')",
               NOTIFY_SOCKET="@" + name)
        assert [listener.recv(99) for _ in range(3)] == [
            b"READY=1", b"WATCHDOG=1", b"STATUS=a READY=1"]


@pytest.mark.parametrize("make", [
    lambda: bytearray(24),
    lambda: array.array("d", [0, 0, 0]),
    lambda: mmap.mmap(-1, 24),
    lambda: (ctypes.c_int32 * 6)(),
    lambda: memoryview(bytearray(30))[3:27],
    lambda: np.zeros((2, 3), np.float32),
    lambda: np.zeros((2, 3), np.float32, order="F"),
    lambda: np.zeros(2, [("at", "datetime64[s]"), ("count", "i4")]),
])
def test_any_writable_buffer_is_restored_in_place(tmp_path, make):
    def bytes_of(buffer):
        if isinstance(buffer, np.ndarray):
            return memoryview(buffer.ravel("K").view(np.uint8))
        return memoryview(buffer).cast("B")

    saved, restored = make(), make()
    with smesh.Checkpoint(tmp_path) as ckpt:
        ckpt.add("state", saved)
        ckpt.add("nothing", bytearray())
        bytes_of(saved)[:] = bytes(range(24))
        ckpt.save(np.int64(9))
    with smesh.Checkpoint(tmp_path) as ckpt:
        ckpt.add("nothing", bytearray())
        ckpt.add("state", restored)
        assert ckpt.restore() == 9
    assert bytes_of(restored) == bytes(range(24))


def test_a_finished_run_can_be_made_longer(tmp_path):
    for steps, expected in (3, 0), (5, 3), (9, 5):
        history = np.zeros((steps, 2))
        with smesh.Checkpoint(tmp_path, keep=3) as ckpt:
            ckpt.add("history", history, stride=history[0].nbytes)
            assert ckpt.restore() == expected
            for step in range(expected + 1, steps + 1):
                history[step - 1] = step
                ckpt.save(step)
        assert history[:, 1].tolist() == list(range(1, steps + 1))
    assert len(list(tmp_path.glob("boundary-*"))) == 3


@pytest.mark.parametrize("buffer, stride, words", [
    (b"abc", None, "read-only"),
    (np.frombuffer(b"abc", np.uint8), None, "read-only"),
    ([1, 2], None, "of type list"),
    (np.zeros(8)[::2], None, "not contiguous"),
    (np.zeros((2, 3), order="F"), 8, "not contiguous"),
    (np.array([None]), None, "Python objects"),
    (np.ma.array([1, 2], mask=[False, True]), None, "has a mask"),
    (bytearray(8), 0, "1 or more"),
    (bytearray(8), 9, "past its 8 bytes"),
    (bytearray(8), 2**64 + 1, "overflows"),
])
def test_bad_states_are_refused_by_name(tmp_path, buffer, stride, words):
    with smesh.Checkpoint(tmp_path) as ckpt:
        with pytest.raises(smesh.Error, match=f"'odd'.*{words}"):
            ckpt.add("odd", buffer, stride=stride)


def test_views_that_overlap_are_refused(tmp_path):
    whole = np.zeros(10)
    with smesh.Checkpoint(tmp_path) as ckpt:
        ckpt.add("left", whole[:6])
        ckpt.add("same", whole[:6])
        with pytest.raises(smesh.Error, match="'left' and 'right' overlap"):
            ckpt.add("right", whole[5:])


@pytest.mark.parametrize("boundary, words", [(0, "boundary 0"), (2**64 + 1, "overflows")])
def test_bad_boundaries_are_refused(tmp_path, boundary, words):
    with smesh.Checkpoint(tmp_path) as ckpt:
        with pytest.raises(smesh.Error, match=words):
            ckpt.save(boundary)


@pytest.mark.parametrize("other", [np.ones((3, 2)), np.ones((2, 3), np.int64)])
def test_the_same_bytes_in_another_shape_or_type_are_refused(tmp_path, other):
    with smesh.Checkpoint(tmp_path) as ckpt:
        ckpt.add("w", np.zeros((2, 3)))
        ckpt.save(1)
    with smesh.Checkpoint(tmp_path) as ckpt:
        ckpt.add("w", other)
        with pytest.raises(smesh.Error, match=r"'w' was saved as float64\[2,3\]"):
            ckpt.restore()
    assert other.all()


def test_a_buffer_cannot_be_resized_until_the_checkpoint_is_closed(tmp_path):
    buffer = bytearray(8)
    ckpt = smesh.Checkpoint(tmp_path)
    ckpt.add("buffer", buffer)
    with pytest.raises(BufferError):
        buffer.clear()
    ckpt.close()
    ckpt.close()
    buffer.clear()
    with pytest.raises(smesh.Error, match="closed"):
        ckpt.save(1)


def test_a_save_survives_an_exit_without_close(tmp_path):
    python(f"import smesh; c = smesh.Checkpoint('{tmp_path}'); c.add('b', bytearray(1 << 22));"
           "c.save(4); raise RuntimeError")
    with smesh.Checkpoint(tmp_path) as ckpt:
        ckpt.add("b", bytearray(1 << 22))
        assert ckpt.restore() == 4


def test_a_folder_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(smesh.Error, match="file as a checkpoint folder") as caught:
        smesh.Checkpoint(tmp_path / "file")
    assert caught.value.errno == errno.ENOTDIR


def test_tasks_outside_a_mesh_are_refused(tmp_path):
    code = f"import smesh; smesh.Checkpoint('{tmp_path}')"
    assert "4 tasks (WORLD_SIZE) are not a tracked mesh" in python(
        code, RANK="1", WORLD_SIZE="4").stderr
    assert python(code, SLURM_PROCID="0", SLURM_NTASKS="4").returncode == 0


def test_pip_installs_a_package_that_needs_nothing_else(tmp_path):
    pytest.importorskip("pip")
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--target",
                    tmp_path, Path(__file__).parent.parent], check=True)
    done = python("import smesh; print(smesh._library.library._name, smesh.size())",
                  PYTHONPATH=str(tmp_path))
    assert done.stdout == f"{tmp_path}/smesh/libsmesh.so.1 1\n"
    assert (tmp_path / "smesh/py.typed").exists()
    version = next(tmp_path.glob("smesh-*.dist-info")).stem.split("-")[1]
    assert f"[slurm-mesh], [{version}]" in (Path(__file__).parents[3] / "configure.ac").read_text()
