"""Validates the arguments of the Python API, and raises a one-line `InputError` for a bad one."""

import inspect
import numbers
import os
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import wraps
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike

from codec.api.suggestions import suggest_name
from smd.errors import InputError

type BytesLike = bytes | bytearray | memoryview

_TYPE_DESCRIPTIONS = {
    bool: "True or False",
    int: "an integer",
    float: "a number",
    str: "a string",
    Path: "a path",
    NoneType: "None",
}
_SEQUENCE_TYPES = (list, Sequence, Iterable)


def _format_value(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with the shape {value.shape}"
    return " ".join(reprlib.repr(value).split())


def convert_to_array(samples: ArrayLike) -> np.ndarray:
    try:
        return np.asarray(samples)
    except TypeError, ValueError:
        raise InputError(
            f"samples must be an array of numbers, not {_format_value(samples)}"
        ) from None


def convert_to_bytes(data: BytesLike) -> bytes:
    try:
        if memoryview(data).itemsize == 1:
            return bytes(data)
    except TypeError, ValueError:
        pass
    raise InputError(f"expected the bytes of a stream or a packet, not {_format_value(data)}")


def _resolve_alias(annotation: Any) -> Any:
    """Unwrap `type` aliases, including aliases of aliases and subscripted generic aliases."""
    if isinstance(annotation, TypeAliasType):
        return _resolve_alias(annotation.__value__)
    if isinstance(origin := get_origin(annotation), TypeAliasType):
        return _resolve_alias(origin.__value__[get_args(annotation)])
    return annotation


def _matches_type(value: Any, annotation: Any) -> bool:
    """Whether `value` matches `annotation`.

    Types that are not checked here, such as samples and deciders, pass: their consumers check them.
    """
    annotation = _resolve_alias(annotation)
    origin, type_arguments = get_origin(annotation), get_args(annotation)
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        value = value.item()
    if origin in (Union, UnionType):
        return any(_matches_type(value, member) for member in type_arguments)
    if origin is Literal:
        return isinstance(value, str) and value in type_arguments
    if origin in _SEQUENCE_TYPES:
        if isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping):
            return all(_matches_type(item, type_arguments[0]) for item in value)
        return origin is Iterable and isinstance(value, Iterator)
    if annotation is bool:
        return isinstance(value, int) and value in (0, 1)
    if annotation in (int, float):  # 16000.0 is a valid sample rate
        return isinstance(value, numbers.Real) and not isinstance(value, bool)
    if annotation is Path:
        return isinstance(value, os.PathLike)
    is_named_tuple = isinstance(annotation, type) and issubclass(annotation, tuple)
    return (
        isinstance(value, annotation) if annotation in (str, NoneType) or is_named_tuple else True
    )


def _describe_type(annotation: Any) -> str:
    annotation = _resolve_alias(annotation)
    origin, type_arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return " or ".join(map(_describe_type, type_arguments))
    if origin is Literal:
        return " or ".join(map(repr, type_arguments))
    if origin in _SEQUENCE_TYPES:
        return f"a list with {_describe_type(type_arguments[0])} as each item"
    return _TYPE_DESCRIPTIONS.get(annotation) or f"a {annotation.__name__}"


def validate_arguments[**Parameters, Result](
    options_of: Callable[..., object] | None = None,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Decorator that checks each call's arguments against the function's annotations.

    A check takes microseconds, so the `push` methods omit it. If the function forwards `**options`,
    the valid ones are the keyword-only parameters of `options_of`.
    """

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        own_parameters = inspect.signature(function).parameters
        parameters = [p for p in own_parameters.values() if p.kind is not p.VAR_KEYWORD]
        for forwarded in inspect.signature(options_of).parameters.values() if options_of else ():
            if forwarded.kind is forwarded.KEYWORD_ONLY and forwarded.name not in own_parameters:
                parameters.append(forwarded)
        signature = inspect.Signature(parameters)

        @wraps(function)
        def validate_and_call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            _validate_call(signature, args, kwargs)
            return function(*args, **kwargs)

        return validate_and_call

    return decorate


def _validate_call(
    signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    parameters = signature.parameters
    for name in kwargs:
        if name not in parameters:
            names = [known_name for known_name in parameters if known_name != "self"]
            suggestion = suggest_name(name, names)
            hint = (
                f"did you mean {suggestion!r}?"
                if suggestion
                else f"valid options are {', '.join(names)}"
            )
            raise InputError(f"unknown option {name!r}; {hint}")
    try:
        bound_arguments = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise InputError(str(error)) from None
    for name, value in bound_arguments.items():
        if not _matches_type(value, annotation := parameters[name].annotation):
            raise InputError(
                f"{name} must be {_describe_type(annotation)}, not {_format_value(value)}"
            )
