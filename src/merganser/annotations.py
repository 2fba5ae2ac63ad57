"""Reading type annotations, which serve as the formats of settings and stored values."""

from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin


def alternatives(kind: Any) -> tuple[Any, ...]:
    """The members of a union, or else the type itself, with every `type` alias resolved."""
    if isinstance(kind, TypeAliasType):
        return alternatives(kind.__value__)
    if isinstance(kind, Union):  # type: ignore[arg-type]
        return tuple(x for member in get_args(kind) for x in alternatives(member))
    return (kind,)


def choices(kind: Any) -> tuple[Any, ...]:
    """The values that a type's `Literal`s allow."""
    return tuple(
        x for each in alternatives(kind) if get_origin(each) is Literal for x in get_args(each)
    )
