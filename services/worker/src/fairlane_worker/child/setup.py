"""Enters a task's `setup` once in a slot, and leaves it when the slot ends in good order."""

import asyncio
import inspect
import traceback
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    contextmanager,
)
from functools import cache
from typing import Any

from fairlane_contracts.errors import InputError
from fairlane_contracts.importing import import_function, loading


@cache
def event_loop() -> asyncio.AbstractEventLoop:
    """One for the life of a slot, so that a handler can keep its connections."""
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


class Setup:
    def __init__(self, path: str, *, is_async: bool) -> None:
        function = import_function(path)
        if inspect.isgeneratorfunction(function):
            function = contextmanager(function)
        elif inspect.isasyncgenfunction(function):
            function = asynccontextmanager(function)
        elif inspect.iscoroutinefunction(function):
            with loading(path):
                raise InputError("a setup must yield its value, or return a context manager")
        self._path = path
        self._is_async = is_async
        self._function = function
        self._stack: ExitStack | None = None
        self._value: Any = None

    def enter(self) -> Any:
        """If it raises, the next call tries again."""
        if self._stack is None:
            stack = ExitStack()
            self._value = self._entered(stack)
            self._stack = stack
        return self._value

    def leave(self) -> None:
        try:
            if self._stack:
                self._stack.close()
        except Exception:
            traceback.print_exc()

    def _entered(self, stack: ExitStack) -> Any:
        async def make() -> Any:
            return self._function()

        # A session of aiohttp, for one, must be made in a running loop.
        run = event_loop().run_until_complete
        manager = run(make()) if self._is_async else self._function()
        if isinstance(manager, AbstractAsyncContextManager):
            value = run(manager.__aenter__())
            stack.callback(lambda: run(manager.__aexit__(None, None, None)))
            return value
        if isinstance(manager, AbstractContextManager):
            return stack.enter_context(manager)
        kind = type(manager).__name__
        raise TypeError(f"{self._path} must yield, or return a context manager, not {kind}")
