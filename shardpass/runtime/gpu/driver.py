"""All that the runtime asks of CUDA or OpenCL."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from shardpass.codegen.gpu import Source, Stage
from shardpass.runtime.memory import format_size


class Span(NamedTuple):
    """Bytes in one GPU's memory."""

    gpu: "Gpu"
    memory: Any
    """The driver's allocation. It is freed once no span holds it and the work queued on it is done."""
    start: int
    """An address in CUDA, and an offset into `memory` in OpenCL."""
    size: int

    def part(self, offset: int, size: int) -> "Span":
        return Span(self.gpu, self.memory, self.start + offset, size)

    def pieces(self, count: int) -> list["Span"]:
        size = self.size // count
        return [self.part(index * size, size) for index in range(count)]


class Copy(NamedTuple):
    source: Span
    target: Span


Argument = Span | np.integer[Any]


class Gpu(ABC):
    """One piece of hardware with one queue, which runs its work in order. Only `read`, `write` and `finish` wait.

    No method is given an empty span, except as a kernel's argument.
    """

    name: str
    memory_bytes: int

    def describe(self) -> str:
        return f"{self.name}, {format_size(self.memory_bytes)}"

    @abstractmethod
    def allocate(self, size: int) -> Span:
        """Aligned to at least `kernel.ALIGNMENT`. The size may be 0."""

    @abstractmethod
    def write(self, target: Span, data: NDArray[np.uint8]) -> None: ...

    @abstractmethod
    def read(self, source: Span, data: NDArray[np.uint8]) -> None: ...

    @abstractmethod
    def zero(self, target: Span) -> None: ...

    @abstractmethod
    def copy(self, source: Span, target: Span) -> None:
        """Within this GPU."""

    @abstractmethod
    def compile(self, source: Source) -> dict[str, Any]:
        """The driver's function for each stage's name."""

    @abstractmethod
    def launch(self, function: Any, stage: Stage, blocks: int, arguments: Sequence[Argument]) -> None: ...

    @abstractmethod
    def finish(self) -> None: ...


class Driver(Protocol):
    """A module with these functions."""

    def find_gpus(self) -> Sequence[Gpu]:
        """The same objects each time. With none, raises an `Error` that says what to do."""
        ...

    def exchange(self, copies: Sequence[Copy]) -> None:
        """Copies between GPUs, after the work queued on either side so far and before any queued later."""

    def reporting_errors(self) -> AbstractContextManager[None]:
        """Turns the driver's exceptions into `Error`s."""
        ...
