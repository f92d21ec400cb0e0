"""CUDA graphs for PyTorch's side: a whole step becomes one launch, with no Python between its kernels."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

WARM_UP = 3  # ordinary calls, in which libraries compile and an optimiser makes its state


class CaptureError(RuntimeError):
    pass


class Graphs:
    """Attributes:
    seconds: spent on capturing. Like compiling, that is no part of a rate.
    """

    seconds = 0.0

    def replayed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """For a function of tensors of fixed shapes, which gives a tensor or None."""
        calls, inputs, output, replay = 0, [], None, None

        def call(*arguments: torch.Tensor) -> Any:
            nonlocal calls, inputs, output, replay
            if (calls := calls + 1) <= WARM_UP:
                with self.aside():
                    return function(*arguments)
            if replay is None:
                inputs = [argument.clone() for argument in arguments]
                replay, output = self._timed_capture(functools.partial(function, *inputs))
            for held, argument in zip(inputs, arguments, strict=True):
                held.copy_(argument)
            replay()
            return None if output is None else output.clone()  # which the next replay overwrites

        return call

    def _timed_capture(self, function: Callable[[], Any]) -> tuple[Callable[[], None], Any]:
        self.wait()  # or the earlier steps would be taken off the time too
        start = time.perf_counter()
        try:
            return self.capture(function)
        except RuntimeError as error:
            # Ending a failed capture fails too, and hides the cause.
            cause = error.__context__ or error
            raise CaptureError(str(cause).partition("\n")[0]) from error
        finally:
            self.seconds += time.perf_counter() - start

    def capture(self, function: Callable[[], Any]) -> tuple[Callable[[], None], Any]:
        """Records the function's kernels without running them. Returns their replay, and its output."""
        graph, generator = torch.cuda.CUDAGraph(), torch.cuda.default_generators[torch.cuda.current_device()]
        before = generator.clone_state()
        try:
            # After a failure, only `aside` restores the stream. JAX's threads may use CUDA meanwhile.
            with (
                self.aside(),
                torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
            ):
                return graph.replay, function()
        except RuntimeError:
            generator.graphsafe_set_state(before)  # or it may go on taking itself to be within a capture
            raise

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """A capture needs a stream of its own, on which the function has been warmed up."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.current_stream().wait_stream(self._stream)

    def wait(self) -> None:
        torch.cuda.synchronize()

    @functools.cached_property
    def _stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream()
