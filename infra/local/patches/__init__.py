"""Wrappers around MiniStack's private functions. What no wrapper can change is in the patch files of `source`."""

import functools
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def around(owner: Any, name: str) -> Callable[[Function], None]:
    """Replaces a function or method by the decorated one, which gets the original as its first argument."""

    def install(replacement: Function) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def call(*arguments: Any, **keywords: Any) -> Any:
            return replacement(original, *arguments, **keywords)

        setattr(owner, name, call)

    return install
