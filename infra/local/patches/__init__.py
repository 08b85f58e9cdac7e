"""Changes to MiniStack's private code. Each fails at start-up if the code it expects has changed."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

Function = Callable[..., Any]


def rewrite(module: ModuleType, name: str, replacements: dict[str, str], **helpers: Function) -> None:
    """Recompiles a function with parts of its source replaced. The new text can call `helpers`."""
    source = inspect.getsource(getattr(module, name))
    for old, new in replacements.items():
        if source.count(old) != 1:
            raise RuntimeError(f"{module.__name__}.{name} does not hold {old!r} exactly once")
        source = source.replace(old, new)
    vars(module).update(helpers)
    exec(compile(source, f"<patched {name}>", "exec"), vars(module))


def around(owner: Any, name: str) -> Callable[[Function], None]:
    """Replaces a function or method by the decorated one, which gets the original as its first argument."""

    def install(replacement: Function) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def call(*arguments: Any, **keywords: Any) -> Any:
            return replacement(original, *arguments, **keywords)

        setattr(owner, name, call)

    return install
