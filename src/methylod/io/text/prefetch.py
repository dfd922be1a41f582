"""Working on the parts of a stream while its next parts are read."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from operator import call
from typing import Any

from methylod.parallel import Item, Result, each, thread_count


def overlapped(work: Callable[[Item], Result], items: Iterable[Item], most: int = 4) -> Iterator[Result]:
    """`work` on every item, in order, on the threads allowed. Only a few items are held at a time."""
    stream, size = iter(items), min(thread_count(), most)

    def next_group() -> list[Item]:
        return list(islice(stream, size))

    group = next_group()
    while len(group) == size:
        tasks: list[Callable[[], Any]] = [next_group, *(partial(work, item) for item in group)]
        group, *results = each(call, tasks, "Reading")
        yield from results
    yield from each(work, group, "Reading")
