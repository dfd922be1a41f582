"""Streaming a text file and keeping the lines that may belong to a library. Only numpy is imported.

Nothing is parsed here. Lines are chosen by a hash of the first bytes of their key field, which lets a few
others through; `labelled.probes.match` decides afterwards.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from methylod.io import compression
from methylod.io.dialect import BLANK
from methylod.io.text.ahead import LEADING, Plan
from methylod.io.text.sniffing import LONGEST_LINE, too_long

CHUNK = 1 << 20
BATCH = 1 << 22
PREFIX = 16
_SLACK = 2 * PREFIX
_HASH_BITS = 21
_CONTENT = re.compile(b"[^%b]" % BLANK.encode())
_IS_LEADING = np.isin(np.arange(256), list(LEADING.encode()))
# Reaching a later column byte by byte costs more than keeping every line.
_FARTHEST_KEY = 8


class Batch(NamedTuple):
    """Lines without their breaks. The final batch holds no data: it tells how the file ends."""

    numbers: list[int]
    lines: list[bytes]
    ending: tuple[int, bytes, bool] | None = None  # the last line that is not blank: number, text, complete


def _words(buffer: bytearray, at: np.ndarray) -> np.ndarray:
    """The `PREFIX` bytes at each position as two rows of integers, blind to letter case."""
    windows = np.ndarray(len(buffer) - PREFIX + 1, np.complex128, buffer, strides=(1,))
    return np.bitwise_or(windows[at].view("<u8").reshape(-1, 2).T, np.uint64(0x2020202020202020), order="C")


def _hashes(words: np.ndarray, length: int) -> np.ndarray:
    """A multiplicative hash of the first `length` bytes."""
    first, second = np.frombuffer((b"\xff" * length).ljust(PREFIX, b"\0"), "<u8")
    total = (words[0] & first) * np.uint64(0x9E3779B97F4A7C15)
    total += (words[1] & second) * np.uint64(0xC2B2AE3D27D4EB4F)
    total >>= np.uint64(64 - _HASH_BITS)
    return total.view(np.int64)


class _Sieve:
    def __init__(self, prefixes: Iterable[str], plan: Plan) -> None:
        self.plan = plan
        self.lengths: set[int] = set()
        self.table = np.zeros(1 << _HASH_BITS, bool)
        self.is_leading = _IS_LEADING & ((np.arange(256) != ord(plan.separator)) | (plan.separator == " "))
        groups: dict[int, list[str]] = {}
        for prefix in prefixes:
            groups.setdefault(min(len(prefix), PREFIX), []).append(prefix[:PREFIX])
        for length, group in groups.items():
            joined = bytearray("".join(group).encode() + bytes(_SLACK))
            self.table[_hashes(_words(joined, np.arange(len(group)) * length), length)] = True
            self.lengths.add(length)

    def _skip_leading(self, data: np.ndarray, at: np.ndarray, is_leading: np.ndarray) -> None:
        moving = np.flatnonzero(is_leading[data[at]])
        while len(moving):  # A line break is never skipped, so this ends inside the line.
            at[moving] += 1
            moving = moving[is_leading[data[at[moving]]]]

    def _skip_field(self, data: np.ndarray, at: np.ndarray, ends: np.ndarray) -> None:
        self._skip_leading(data, at, np.arange(256) == ord(" "))
        moving = np.flatnonzero(at < ends)
        quoted = np.zeros(len(at), bool)
        while len(moving):
            byte = data[at[moving]]
            at[moving] += 1
            quoted[moving] ^= byte == ord('"')
            moving = moving[
                ((byte != ord(self.plan.separator)) | quoted[moving]) & (at[moving] < ends[moving])
            ]

    def __call__(self, buffer: bytearray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        data, at = np.frombuffer(buffer, np.uint8), starts.copy()
        if buffer.startswith(b"\xef\xbb\xbf", at[0]):
            at[0] += 3
        for _ in range(self.plan.key):
            self._skip_field(data, at, ends)
        self._skip_leading(data, at, self.is_leading)
        words, kept = _words(buffer, at), np.zeros(len(at), bool)
        for length in self.lengths:
            kept |= self.table[_hashes(words, length)]
        return np.flatnonzero(kept)


def _chunks(plan: Plan) -> Iterator[tuple[bytearray, np.ndarray, np.ndarray, int, bool]]:
    """A reused buffer, its lines' starts and ends, the first one's number, and if the last had a break."""
    buffer, held, number = bytearray(min(CHUNK, 8 * plan.path.stat().st_size) + _SLACK), 0, 1
    with compression.opened(plan.path) as stream:
        while True:
            try:
                count = stream.readinto(memoryview(buffer)[held:-_SLACK])
            except Exception as error:
                error.add_note(f" after line {number - 1:,}")
                raise
            if not count:
                break
            fresh = np.frombuffer(buffer, np.uint8, count, held)
            ends = np.flatnonzero(fresh == plan.newline[0]) + held
            held += count
            if len(ends):
                if ends[0] > LONGEST_LINE:
                    raise too_long(plan.path, number)
                yield buffer, np.append(0, ends[:-1] + 1), ends, number, True
                rest = buffer[ends[-1] + 1 : held]
                held, number = len(rest), number + len(ends)
                buffer[:held] = rest
            elif held > LONGEST_LINE:
                raise too_long(plan.path, number)
            if 2 * held > len(buffer) - _SLACK:
                buffer = buffer + bytes(len(buffer))
    if held:
        buffer[held] = plan.newline[0]
        yield buffer, np.array([0]), np.array([held]), number, False


def batches(plan: Plan) -> Iterator[Batch]:
    """The lines that `plan` asks for, a few megabytes at a time."""
    sieve = None if plan.prefixes is None or plan.key > _FARTHEST_KEY else _Sieve(plan.prefixes, plan)
    batch, size, ending = Batch([], []), 0, (0, b"", True)
    for buffer, starts, ends, number, complete in _chunks(plan):
        view = memoryview(buffer)
        for last in range(len(ends) - 1, -1, -1):
            if _CONTENT.search(line := view[starts[last] : ends[last]]):
                ending = (number + last, line.tobytes(), complete)
                break
        kept = np.arange(len(ends)) if sieve is None else sieve(buffer, starts, ends)
        kept = kept[kept >= plan.first_line - number]
        batch.numbers.extend((kept + number).tolist())
        batch.lines.extend(
            [view[a:b].tobytes() for a, b in zip(starts[kept].tolist(), ends[kept].tolist(), strict=True)]
        )
        size += int((ends[kept] - starts[kept]).sum())
        if size >= BATCH:
            yield batch
            batch, size = Batch([], []), 0
    if batch.lines:
        yield batch
    yield Batch([], [], ending)
