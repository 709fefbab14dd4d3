"""What a model file stores of one class, and how an object is rebuilt from that."""

import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from sklearn import config_context
from sklearn.base import BaseEstimator

from taxokern.exceptions import InputError

Fields = dict[str, Any]

# Two fields that any object may have. No attribute can have such a name.
_SETTINGS, _USER_ATTRIBUTES = "scikit-learn settings", "user attributes"
_REQUEST_SETTER = re.compile(r"set_(\w+)_request")


class UnknownContentError(InputError):
    """The file names something that only a later release could have written."""


@dataclass(frozen=True)
class Schema:
    """The stored form of one class.

    A list of fields is a string of names. ``"old->new"`` stores the attribute `new` under the name
    `old`. A stored name keeps its meaning for ever: if the content changes, use a new name.

    Parameters
    ----------
    name : str
        The class's name in files.
    cls : type or callable
        The class. For a class that no longer exists, a function that returns its replacement.
    parameters : str
        The fields that are passed to the constructor. One that a file lacks gets its default.
    attributes : str
        The fields that are set afterwards. An object need not have them all.
    transient : str
        Attributes that are never written, such as caches, and that are ignored in old files.
    defaults : dict
        By stored name, the value for a file that lacks the field. Needed for a new attribute, and
        for a new parameter whose default is not the old behaviour.
    fixed : dict
        By stored name, the value that is always written, for parameters that describe one machine.
    upgrade : callable, optional
        Changes, in place, the dict of fields read from a file. It sees the files of every release,
        so it tells an old one by its field names.
    check : callable, optional
        Returns whether the parts of a rebuilt object fit together.
    """

    name: str
    cls: Callable[..., Any]
    parameters: str = ""
    attributes: str = ""
    transient: str = ""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)
    upgrade: Callable[[Fields], None] | None = None
    check: Callable[[Any], bool] | None = None

    @property
    def fields(self) -> dict[str, str]:
        """The attribute behind each stored name."""
        return _parse(self.parameters) | _parse(self.attributes)

    def unlisted(self, instance: Any) -> list[str]:
        """Return the attributes of `instance` that are neither stored nor transient."""
        listed = {*self.fields.values(), *self.transient.split()}
        return [name for name in vars(instance) if name not in listed]

    def extract(self, instance: Any) -> Fields:
        """Return the fields of `instance`, by stored name."""
        state = vars(instance)
        fields = {stored: state[name] for stored, name in self.fields.items() if name in state}
        if settings := _settings_of(instance):
            fields[_SETTINGS] = settings
        public = [name for name in self.unlisted(instance) if not name.startswith("_")]
        if added := [name for name in public if not hasattr(type(instance), name)]:
            fields[_USER_ATTRIBUTES] = {name: state[name] for name in added}
        return fields | dict(self.fixed)

    def rebuild(self, fields: Fields, version: int) -> Any:
        """Return the object that a file of this format version describes by `fields`."""
        fields = {name: fields[name] for name in fields if name not in self.transient.split()}
        if self.upgrade is not None:
            self.upgrade(fields)
        if version == 1:  # it mixed the fields with scikit-learn's settings and the user's own
            others = {name: fields.pop(name) for name in list(fields) if name not in self.fields}
            if output := others.pop("_sklearn_output_config", None):
                fields[_SETTINGS] = {"set_output": output}
            fields[_USER_ATTRIBUTES] = others
        if unknown := fields.keys() - {*self.fields, _SETTINGS, _USER_ATTRIBUTES}:
            raise UnknownContentError(f"holds the unknown field {self.name}.{min(unknown)}")

        parameters, attributes = _parse(self.parameters), _parse(self.attributes)
        values = deepcopy(dict(self.defaults)) | fields
        instance = self.cls(**_by_attribute(values, parameters))
        # An estimator that was stored unfitted must not gain fitted attributes from the defaults.
        if fields.keys() & attributes.keys() or not isinstance(instance, BaseEstimator):
            vars(instance).update(_by_attribute(values, attributes))
        _apply_settings(instance, fields.get(_SETTINGS, {}))
        for name, value in fields.get(_USER_ATTRIBUTES, {}).items():
            if name.startswith("__") or hasattr(type(instance), name):
                raise InputError(f"it sets the special attribute {name!r}")
            vars(instance)[name] = value
        if self.check is not None and not self.check(instance):
            raise InputError(f"the parts of its {self.name} do not fit together")
        return instance


def _parse(names: str) -> dict[str, str]:
    pairs = (name.split("->") for name in names.split())
    return {pair[0]: pair[-1] for pair in pairs}


def _by_attribute(values: Fields, names: dict[str, str]) -> Fields:
    return {name: values[stored] for stored, name in names.items() if stored in values}


def _settings_of(instance: Any) -> dict[str, Fields]:
    """Return the calls of `set_output` and `set_*_request` that configured `instance`."""
    calls = {"set_output": getattr(instance, "_sklearn_output_config", {})}  # it has no getter
    if hasattr(instance, "_metadata_request"):
        routing = instance.get_metadata_routing()
        for setter in filter(None, map(_REQUEST_SETTER.fullmatch, dir(instance))):
            calls[setter[0]] = getattr(routing, setter[1]).requests
    return {method: arguments for method, arguments in calls.items() if arguments}


def _apply_settings(instance: Any, calls: dict[str, Fields]) -> None:
    for method, arguments in calls.items():
        if method != "set_output" and not _REQUEST_SETTER.fullmatch(method):
            raise UnknownContentError(f"holds the unknown setting {method!r}")
        with config_context(enable_metadata_routing=True):
            getattr(instance, method)(**arguments)
