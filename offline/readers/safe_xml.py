"""Parses XML within the limits, and without expanding entities."""

from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from ...stream.errors import InputError
from . import limits


def parse_xml(content: bytes, name: str) -> Element:
    """Return the root element. `name` is what messages call the document."""
    limits.refuse_above(content.count(b"<"), limits.MAX_XML_TAGS, f"tags in {name}")
    try:
        return ElementTree.fromstring(content.lstrip())
    except DefusedXmlException:
        raise InputError(f"{name} declares XML entities, which are not expanded") from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{name} is damaged or cut short ({error})") from None
