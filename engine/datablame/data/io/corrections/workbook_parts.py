"""An .xlsx file as the zip of XML parts that it is. A part that is not changed keeps every byte."""

import io
import posixpath
import zipfile
from typing import Any

from lxml import etree

WORKBOOK = "xl/workbook.xml"
CONTENT_TYPES = "[Content_Types].xml"


class UnsafeEdit(Exception):
    """Its message completes "The file cannot be edited safely, because"."""


class Parts:
    def __init__(self, content: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(content))
        self.names = self._zip.namelist()
        self._trees: dict[str, Any] = {}
        self._as_parsed: dict[str, int] = {}

    def __getitem__(self, name: str) -> Any:
        """The part's tree, to read or to change."""
        if name not in self._trees:
            try:
                parser = etree.XMLParser(resolve_entities=False, remove_comments=True)
                self._trees[name] = etree.fromstring(self._zip.read(name), parser)
            except (KeyError, etree.XMLSyntaxError):
                raise UnsafeEdit("its parts are not laid out as Excel lays them out") from None
            self._as_parsed[name] = hash(_as_bytes(self._trees[name]))
        return self._trees[name]

    def relationships(self, name: str) -> list[Any]:
        """What a part refers to. The empty name stands for the file as a whole."""
        folder, file = posixpath.split(name)
        listed = posixpath.join(folder, "_rels", f"{file}.rels")
        return list(self[listed]) if listed in self.names else []

    def related(self, name: str, *kinds: str) -> dict[str, str]:
        """The parts of these kinds that a part refers to, by relationship id."""
        folder = posixpath.dirname(name)
        return {
            link.get("Id"): posixpath.normpath(posixpath.join(folder, link.get("Target"))).lstrip("/")
            for link in self.relationships(name)
            if posixpath.basename(link.get("Type")) in kinds
        }

    def remove_related(self, name: str, kind: str) -> None:
        for link_id, part in self.related(name, kind).items():
            self.names = [other for other in self.names if other != part]
            declared = [entry for entry in self[CONTENT_TYPES] if entry.get("PartName") == f"/{part}"]
            for element in (*declared, *(link for link in self.relationships(name) if link.get("Id") == link_id)):
                element.getparent().remove(element)

    def to_bytes(self) -> bytes:
        written = io.BytesIO()
        with zipfile.ZipFile(written, "w") as after:
            for name in self.names:
                content = _as_bytes(self._trees[name]) if name in self._trees else None
                if content is None or hash(content) == self._as_parsed[name]:
                    content = self._zip.read(name)
                after.writestr(zipfile.ZipInfo(name, self._zip.getinfo(name).date_time), content, zipfile.ZIP_DEFLATED)
        return written.getvalue()


def remove(element: Any) -> None:
    """Take an element out, and with it each list that it leaves empty, which Excel would call damage."""
    parent = element.getparent()
    parent.remove(element)
    if "count" in parent.attrib:
        parent.set("count", str(len(parent)))
    may_be_empty = parent.getparent() is None or etree.QName(parent).localname in ("autoFilter", "commentList")
    if len(parent) == 0 and not may_be_empty:
        remove(parent)


def _as_bytes(tree: Any) -> bytes:
    return bytes(etree.tostring(tree, encoding="UTF-8", standalone=True))
