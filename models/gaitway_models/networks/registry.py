"""Networks by name."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any, get_type_hints

from pydantic import ConfigDict, ValidationError, create_model

from gaitway_models.errors import GaitwayError
from gaitway_models.networks.base import GaitNetwork

NETWORKS = {
    "mhrgait": "gaitway_models.networks.mhrgait:MHRGait",
    "mhrgaitpp": "gaitway_models.networks.mhrgait:MHRGaitPlusPlus",
    "deepgaitv2": "gaitway_models.networks.deepgaitv2:DeepGaitV2",
    "smplgait": "gaitway_models.networks.smplgait:SMPLGait",
    "starter": "gaitway_models.networks.starter:Starter",
}


def network_class(name: str) -> type[GaitNetwork]:
    """`name` is one of `NETWORKS`, or `package.module:Class`, which is imported."""
    if name not in NETWORKS and ":" not in name:
        raise _bad(f"There is no network '{name}'. Use {', '.join(NETWORKS)} or package.module:Class.")
    try:
        found = pkgutil.resolve_name(NETWORKS.get(name, name))
    except (ImportError, AttributeError, ValueError) as error:
        raise _bad(f"'{name}' cannot be imported ({error}). Install its package, or add it to PYTHONPATH.") from error
    if not (isinstance(found, type) and issubclass(found, GaitNetwork)):
        raise _bad(f"'{name}' is not a subclass of gaitway_models.networks.base.GaitNetwork.")
    return found


def build_network(name: str, config: Mapping[str, Any]) -> GaitNetwork:
    """A freshly initialised network. `config` is checked against its constructor; an unknown key is an error."""
    kind = network_class(name)
    try:
        return kind(**_checked(kind, config))
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        keys = ", ".join(inspect.signature(kind).parameters)
        raise _bad(f"The configuration does not suit {name} ({faults}). Its keys are: {keys}.") from error


def _checked(kind: type[GaitNetwork], config: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(kind).parameters.values()
    hints = get_type_hints(kind.__init__, include_extras=True)
    fields: dict[str, Any] = {
        each.name: (hints.get(each.name, Any), ... if each.default is each.empty else each.default)
        for each in parameters
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters)
    rules = ConfigDict(extra="allow" if open_ended else "forbid", arbitrary_types_allowed=True)
    schema = create_model(kind.__name__, __config__=rules, **fields)
    checked = schema.model_validate(dict(config))
    return {key: value for key, value in checked if key in config}


def _bad(detail: str) -> GaitwayError:
    return GaitwayError("bad_network", detail)
