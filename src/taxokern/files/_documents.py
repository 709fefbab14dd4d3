"""Parse XML and JSON, with an `InputError` for whatever is wrong with the file."""

import json
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import EntitiesForbidden
from defusedxml.ElementTree import iterparse

from taxokern.exceptions import InputError

MAX_XML_DEPTH = 100


def read_xml(path: Path) -> Element:
    """Return the root element. Entities and nesting beyond `MAX_XML_DEPTH` are refused."""
    where, depth = str(path), 0
    try:
        with path.open("rb") as file:
            for event, element in iterparse(file, ("start", "end")):
                depth += 1 if event == "start" else -1
                if depth > MAX_XML_DEPTH:
                    raise InputError(f"the elements are nested more than {MAX_XML_DEPTH} deep")
                root: Element = element
        return root
    except EntitiesForbidden as error:
        cause = f"entities such as &{error.name}; are not read"
    except ParseError as error:
        where, cause = f"{path}, line {error.position[0]}", str(error).partition(": line")[0]
    except (LookupError, ValueError) as error:  # also an encoding that is unknown or unsupported
        cause = str(error)
    raise InputError(f"{where}: {cause}. Save it as plain XML in UTF-8.")


def parse_json(path: Path, text: str, **options: Any) -> Any:
    """Return ``json.loads(text, **options)``. `path` names the file in errors."""
    try:
        return json.loads(text, **options)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno} is not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError) as error:
        fault = "is nested too deeply" if isinstance(error, RecursionError) else "has a huge number"
        raise InputError(f"{path} {fault}. Give its content as a table.") from None
